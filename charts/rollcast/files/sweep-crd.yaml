# Generated from the job model by `make generate`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingsweeps.rollcast.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: rollcast.dev
  scope: Namespaced
  names:
    kind: TrainingSweep
    plural: trainingsweeps
    singular: trainingsweep
    shortNames:
    - tsw
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.reason
      priority: 0
    - name: Running
      type: integer
      jsonPath: .status.running
      priority: 0
    - name: Ended
      type: integer
      jsonPath: .status.ended
      priority: 0
    - name: Failed
      type: integer
      jsonPath: .status.failed
      priority: 0
    - name: Best
      type: string
      jsonPath: .status.best.name
      priority: 0
    - name: Score
      type: number
      jsonPath: .status.best.meanScore
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Reproducible
      type: boolean
      jsonPath: .status.reproducible
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A search over the settings of a TrainingJob, whose winner depends on neither faults nor timing.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 30
                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
          spec:
            description: Which job is varied, in which settings, and how the values are chosen.
            required:
            - job
            type: object
            properties:
              job:
                description: The `spec` of a TrainingJob. Each trial is this job, with other values at the paths in `parameters`.
                type: object
                properties:
                  training:
                    description: 'What to train, and how. Leave it out to run your own programs: each role then needs `command`.'
                    required:
                    - env
                    - steps
                    - algorithm
                    type: object
                    properties:
                      env:
                        description: The environment to train in.
                        type: object
                        properties:
                          id:
                            maxLength: 32768
                            minLength: 1
                            type: string
                            description: A Gymnasium id, such as CartPole-v1, or module:Id to import the module that registers
                              it.
                            pattern: ^[^\x00]*$
                          factory:
                            maxLength: 1024
                            pattern: ^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$
                            type: string
                            description: A function or class that returns one Gymnasium or PettingZoo environment, as module:callable.
                          kwargs:
                            description: Keyword arguments for gymnasium.make or the factory.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          wrappers:
                            description: Wrappers to apply to the environment, from the innermost to the outermost.
                            maxItems: 64
                            type: array
                            default: []
                            items:
                              description: 'An environment wrapper: a class or function that takes an environment and returns
                                another.'
                              required:
                              - name
                              type: object
                              properties:
                                name:
                                  description: The wrapper, as module:callable, or the name of one of Gymnasium's own, such
                                    as TimeLimit.
                                  maxLength: 1024
                                  pattern: ^[A-Za-z_][\w.]*(:[A-Za-z_][\w.]*)?$
                                  type: string
                                kwargs:
                                  description: Keyword arguments for the wrapper.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                          atari:
                            description: 'Applies the usual Atari preprocessing: four stacked 84x84 grey frames, a frame skip
                              of 4, and sign rewards.'
                            type: boolean
                            default: false
                          batched:
                            description: Makes each shard one vector environment, from the id's vector entry point or from
                              `factory(num_envs=N)`.
                            type: boolean
                            default: false
                          freshEachEpisode:
                            description: Builds a new environment for every episode. Exact recovery needs this if any state
                              survives a seeded reset.
                            type: boolean
                            default: false
                          maxReplaySteps:
                            description: The longest unfinished episode, in steps, whose actions are kept so that another
                              actor can resimulate it.
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                            default: 100000
                        x-kubernetes-validations:
                        - rule: has(self.id) != has(self.factory)
                          message: needs exactly one of id and factory
                        - rule: '!(self.batched && self.freshEachEpisode)'
                          message: does not go with batched
                          fieldPath: .freshEachEpisode
                      steps:
                        description: The total number of environment steps. It is rounded up to whole rounds, of one rollout
                          from every shard.
                        maximum: 9007199254740992
                        minimum: 1
                        type: integer
                      stopAtSteps:
                        maximum: 9007199254740992
                        minimum: 1
                        type: integer
                        description: Ends the job early, with a checkpoint that is never deleted. Schedules still run over
                          `steps`, so a later run without this field goes on as if there had been no stop.
                      seed:
                        description: The seed from which all of the job's random numbers derive.
                        maximum: 9007199254740992
                        minimum: 0
                        type: integer
                        default: 0
                      shards:
                        description: The number of shards. A shard is a group of environments that one actor steps at a time,
                          so actors beyond this number are idle.
                        maximum: 65536
                        minimum: 1
                        type: integer
                        default: 4
                      envsPerShard:
                        description: The number of environments in each shard. The policy chooses their actions as one batch.
                        maximum: 4096
                        minimum: 1
                        type: integer
                        default: 4
                      rolloutSteps:
                        description: The number of steps that each environment takes in one rollout.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                        default: 128
                      mode:
                        description: In sync mode, each round collects a rollout from every shard with one policy version.
                          In async mode, actors collect while the learner updates, and the result is not reproducible.
                        enum:
                        - sync
                        - async
                        type: string
                        default: sync
                      policyLag:
                        description: In sync mode, 1 makes the actors collect the next round while the learner learns from
                          the current one.
                        maximum: 1
                        minimum: 0
                        type: integer
                        default: 0
                      maxPolicyLag:
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                        description: In async mode, a rollout is dropped if its policy is more than this many updates old.
                          By default it is the number of updates in eight rounds.
                      maxQueueBytes:
                        description: In async mode, actors pause so that the rollouts that wait for the learner stay within
                          this size.
                        maximum: 9007199254740992
                        minimum: 1
                        type: integer
                        default: 268435456
                      modelDistribution:
                        description: In async mode, new weights go to `all` actors, or only to those whose rollouts the learner
                          has `consumed`.
                        enum:
                        - all
                        - consumed
                        type: string
                        default: all
                      inference:
                        description: Where the policy runs. With `remote`, actors send their observations to the learner and
                          get no weights.
                        enum:
                        - local
                        - remote
                        type: string
                        default: local
                      waitForAllActors:
                        description: If true, training starts once every actor has built its environment, and not as soon
                          as `minimalPeers` have.
                        type: boolean
                        default: false
                      algorithm:
                        description: The algorithm and its hyperparameters. Give exactly one.
                        type: object
                        properties:
                          ppo:
                            description: 'Proximal policy optimization. `ppo: {}` takes every default.'
                            type: object
                            properties:
                              gamma:
                                description: The discount factor.
                                maximum: 1
                                minimum: 0
                                type: number
                                default: 0.99
                              name:
                                maxLength: 1024
                                pattern: ^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$
                                type: string
                                description: Your own subclass of the algorithm's class in `rollcast.algorithms`, as module:Class.
                              config:
                                type: object
                                description: Keyword arguments for that subclass.
                                x-kubernetes-preserve-unknown-fields: true
                              adamEpsilon:
                                description: What Adam adds to the root of a gradient's mean square before it divides by it.
                                maximum: 1
                                minimum: 1.0e-12
                                type: number
                                default: 1.0e-05
                              weightDecay:
                                description: Each gradient step shrinks the weights by the learning rate times this, as in
                                  AdamW.
                                maximum: 1000000000
                                minimum: 0
                                type: number
                                default: 0
                              initialLogStd:
                                description: The initial log standard deviation of Box actions.
                                maximum: 5
                                minimum: -20
                                type: number
                                default: 0
                              orthogonalInit:
                                description: Whether the MLPs start with orthogonal weights. Otherwise they start small and
                                  uniform, as torch's do.
                                type: boolean
                                default: true
                              learningRate:
                                description: 'Adam''s step size: a number or a schedule.'
                                default: 0.0003
                                x-kubernetes-preserve-unknown-fields: true
                              clipRange:
                                description: 'How far the probability ratio may move from 1: a number or a schedule.'
                                default: 0.2
                                x-kubernetes-preserve-unknown-fields: true
                              epochs:
                                description: The number of passes over each round's data.
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                                default: 10
                              minibatchSize:
                                description: The number of transitions in each gradient step. The last minibatch of a pass
                                  may be smaller.
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                                default: 64
                              gaeLambda:
                                description: The lambda of generalized advantage estimation.
                                maximum: 1
                                minimum: 0
                                type: number
                                default: 0.95
                              entropyCoefficient:
                                description: 'The weight of the entropy bonus: a number or a schedule.'
                                default: 0
                                x-kubernetes-preserve-unknown-fields: true
                              valueCoefficient:
                                description: The weight of the value loss.
                                maximum: 1000000000
                                minimum: 0
                                type: number
                                default: 0.5
                              maxGradNorm:
                                description: Gradients are scaled down to at most this norm.
                                maximum: 1000000000
                                type: number
                                default: 0.5
                                minimum: 0
                                exclusiveMinimum: true
                              targetKl:
                                maximum: 1000000000
                                type: number
                                description: An update ends early after a minibatch whose approximate KL divergence is above
                                  1.5 times this.
                                minimum: 0
                                exclusiveMinimum: true
                              valueClipRange:
                                description: 'How far the value loss lets a value move from what it was before the update:
                                  a number or a schedule.'
                                x-kubernetes-preserve-unknown-fields: true
                              normalizeAdvantages:
                                description: Whether advantages are standardized within each minibatch.
                                type: boolean
                                default: true
                          impala:
                            description: IMPALA, with V-trace.
                            type: object
                            properties:
                              gamma:
                                description: The discount factor.
                                maximum: 1
                                minimum: 0
                                type: number
                                default: 0.99
                              name:
                                maxLength: 1024
                                pattern: ^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$
                                type: string
                                description: Your own subclass of the algorithm's class in `rollcast.algorithms`, as module:Class.
                              config:
                                type: object
                                description: Keyword arguments for that subclass.
                                x-kubernetes-preserve-unknown-fields: true
                              adamEpsilon:
                                description: What Adam adds to the root of a gradient's mean square before it divides by it.
                                maximum: 1
                                minimum: 1.0e-12
                                type: number
                                default: 1.0e-05
                              weightDecay:
                                description: Each gradient step shrinks the weights by the learning rate times this, as in
                                  AdamW.
                                maximum: 1000000000
                                minimum: 0
                                type: number
                                default: 0
                              initialLogStd:
                                description: The initial log standard deviation of Box actions.
                                maximum: 5
                                minimum: -20
                                type: number
                                default: 0
                              orthogonalInit:
                                description: Whether the MLPs start with orthogonal weights. Otherwise they start small and
                                  uniform, as torch's do.
                                type: boolean
                                default: true
                              learningRate:
                                description: 'Adam''s step size: a number or a schedule.'
                                default: 0.001
                                x-kubernetes-preserve-unknown-fields: true
                              batchShards:
                                description: The number of rollouts in each gradient step. A rollout is one round of one shard.
                                maximum: 65536
                                minimum: 1
                                type: integer
                                default: 1
                              rhoClip:
                                description: The cap on the importance ratio that weighs a step's own TD error.
                                maximum: 1000000000
                                type: number
                                default: 1
                                minimum: 0
                                exclusiveMinimum: true
                              cClip:
                                description: The cap on the importance ratio that carries later TD errors back to earlier
                                  steps.
                                maximum: 1000000000
                                type: number
                                default: 1
                                minimum: 0
                                exclusiveMinimum: true
                              entropyCoefficient:
                                description: 'The weight of the entropy bonus: a number or a schedule.'
                                default: 0.01
                                x-kubernetes-preserve-unknown-fields: true
                              valueCoefficient:
                                description: The weight of the value loss.
                                maximum: 1000000000
                                minimum: 0
                                type: number
                                default: 0.5
                              maxGradNorm:
                                description: Gradients are scaled down to at most this norm.
                                maximum: 1000000000
                                type: number
                                default: 40
                                minimum: 0
                                exclusiveMinimum: true
                          dqn:
                            description: Deep Q-learning, and Ape-X.
                            type: object
                            properties:
                              gamma:
                                description: The discount factor.
                                maximum: 1
                                minimum: 0
                                type: number
                                default: 0.99
                              name:
                                maxLength: 1024
                                pattern: ^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$
                                type: string
                                description: Your own subclass of the algorithm's class in `rollcast.algorithms`, as module:Class.
                              config:
                                type: object
                                description: Keyword arguments for that subclass.
                                x-kubernetes-preserve-unknown-fields: true
                              adamEpsilon:
                                description: What Adam adds to the root of a gradient's mean square before it divides by it.
                                maximum: 1
                                minimum: 1.0e-12
                                type: number
                                default: 1.0e-05
                              weightDecay:
                                description: Each gradient step shrinks the weights by the learning rate times this, as in
                                  AdamW.
                                maximum: 1000000000
                                minimum: 0
                                type: number
                                default: 0
                              batchSize:
                                description: The number of transitions in each gradient step.
                                maximum: 1048576
                                minimum: 1
                                type: integer
                                default: 64
                              bufferSize:
                                description: The number of transitions that the replay buffer holds, for each policy.
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                                default: 100000
                              learningStarts:
                                description: The environment steps before the first gradient step.
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                                default: 1000
                              updatesPerStep:
                                description: The number of gradient steps for each environment step.
                                maximum: 1024
                                type: number
                                default: 0.25
                                minimum: 0
                                exclusiveMinimum: true
                              nStep:
                                description: The number of rewards that a target sums before it bootstraps.
                                maximum: 1000
                                minimum: 1
                                type: integer
                                default: 3
                              hindsight:
                                description: 'Hindsight replay. `hindsight: {}` takes every default.'
                                type: object
                                properties:
                                  goals:
                                    description: For each transition that is replayed with its own goal, this many are replayed
                                      with a goal that was reached.
                                    maximum: 1000
                                    minimum: 1
                                    type: integer
                                    default: 4
                                  strategy:
                                    description: Whether that goal comes from a random later step of the episode, or from
                                      its last step.
                                    enum:
                                    - future
                                    - final
                                    type: string
                                    default: future
                              learningRate:
                                description: 'Adam''s step size: a number or a schedule.'
                                default: 0.001
                                x-kubernetes-preserve-unknown-fields: true
                              targetUpdateSteps:
                                description: The target network is copied before the first update past each multiple of this
                                  many environment steps.
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                                default: 500
                              exploration:
                                description: The schedule of epsilon, the share of random actions.
                                type: object
                                default:
                                  start: 1
                                  end: 0.05
                                  fraction: 0.1
                                  perShard: false
                                properties:
                                  start:
                                    description: Epsilon at the first step.
                                    maximum: 1
                                    minimum: 0
                                    type: number
                                    default: 1
                                  end:
                                    description: Epsilon once `fraction` of the steps are done.
                                    maximum: 1
                                    minimum: 0
                                    type: number
                                    default: 0.05
                                  fraction:
                                    description: The share of the job's steps over which epsilon falls.
                                    maximum: 1
                                    minimum: 0
                                    type: number
                                    default: 0.1
                                  perShard:
                                    description: 'Ape-X: instead of that schedule, shard i of n always has 0.4^(1 + 7i/(n-1)),
                                      or 0.4 if n is 1.'
                                    type: boolean
                                    default: false
                              double:
                                description: 'Double DQN: the online network picks the next action, and the target network
                                  values it.'
                                type: boolean
                                default: true
                              dueling:
                                description: 'Dueling DQN: one network gives the state''s value, and another each action''s
                                  advantage.'
                                type: boolean
                                default: false
                              prioritized:
                                description: 'Prioritized replay: sample transitions in proportion to their last TD error.'
                                type: boolean
                                default: false
                              priorityExponent:
                                description: 'Alpha: a transition is sampled in proportion to its TD error to this power.'
                                maximum: 1
                                minimum: 0
                                type: number
                                default: 0.6
                              importanceExponent:
                                description: 'Beta: how far the loss corrects for prioritized sampling, from 0 to 1. A number
                                  or a schedule.'
                                default: 0.4
                                x-kubernetes-preserve-unknown-fields: true
                              maxGradNorm:
                                description: Gradients are scaled down to at most this norm.
                                maximum: 1000000000
                                type: number
                                default: 10
                                minimum: 0
                                exclusiveMinimum: true
                          sac:
                            description: Soft actor-critic.
                            type: object
                            properties:
                              gamma:
                                description: The discount factor.
                                maximum: 1
                                minimum: 0
                                type: number
                                default: 0.99
                              name:
                                maxLength: 1024
                                pattern: ^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$
                                type: string
                                description: Your own subclass of the algorithm's class in `rollcast.algorithms`, as module:Class.
                              config:
                                type: object
                                description: Keyword arguments for that subclass.
                                x-kubernetes-preserve-unknown-fields: true
                              adamEpsilon:
                                description: What Adam adds to the root of a gradient's mean square before it divides by it.
                                maximum: 1
                                minimum: 1.0e-12
                                type: number
                                default: 1.0e-05
                              weightDecay:
                                description: Each gradient step shrinks the weights by the learning rate times this, as in
                                  AdamW.
                                maximum: 1000000000
                                minimum: 0
                                type: number
                                default: 0
                              batchSize:
                                description: The number of transitions in each gradient step.
                                maximum: 1048576
                                minimum: 1
                                type: integer
                                default: 256
                              bufferSize:
                                description: The number of transitions that the replay buffer holds, for each policy.
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                                default: 1000000
                              learningStarts:
                                description: The environment steps before the first gradient step. Rollouts that start before
                                  then act at random.
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                                default: 1000
                              updatesPerStep:
                                description: The number of gradient steps for each environment step.
                                maximum: 1024
                                type: number
                                default: 1
                                minimum: 0
                                exclusiveMinimum: true
                              nStep:
                                description: The number of rewards that a target sums before it bootstraps.
                                maximum: 1000
                                minimum: 1
                                type: integer
                                default: 1
                              hindsight:
                                description: 'Hindsight replay. `hindsight: {}` takes every default.'
                                type: object
                                properties:
                                  goals:
                                    description: For each transition that is replayed with its own goal, this many are replayed
                                      with a goal that was reached.
                                    maximum: 1000
                                    minimum: 1
                                    type: integer
                                    default: 4
                                  strategy:
                                    description: Whether that goal comes from a random later step of the episode, or from
                                      its last step.
                                    enum:
                                    - future
                                    - final
                                    type: string
                                    default: future
                              learningRate:
                                description: 'Adam''s step size: a number or a schedule.'
                                default: 0.0003
                                x-kubernetes-preserve-unknown-fields: true
                              tau:
                                description: How far the target networks move toward the online ones each time that they are
                                  updated.
                                maximum: 1
                                type: number
                                default: 0.005
                                minimum: 0
                                exclusiveMinimum: true
                              criticLearningRate:
                                description: The step size of the critics, and of any layers that they share. By default it
                                  is `learningRate`.
                                x-kubernetes-preserve-unknown-fields: true
                              entropyCoefficient:
                                description: 'A fixed weight of the entropy bonus: a number or a schedule. By default the
                                  weight is learned.'
                                x-kubernetes-preserve-unknown-fields: true
                              targetEntropy:
                                maximum: 1000000000
                                minimum: -1000000000
                                type: number
                                description: The entropy at which a learned weight aims. By default it is -1 for each dimension
                                  of the action.
                          td3:
                            description: Twin delayed DDPG.
                            type: object
                            properties:
                              gamma:
                                description: The discount factor.
                                maximum: 1
                                minimum: 0
                                type: number
                                default: 0.99
                              name:
                                maxLength: 1024
                                pattern: ^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$
                                type: string
                                description: Your own subclass of the algorithm's class in `rollcast.algorithms`, as module:Class.
                              config:
                                type: object
                                description: Keyword arguments for that subclass.
                                x-kubernetes-preserve-unknown-fields: true
                              adamEpsilon:
                                description: What Adam adds to the root of a gradient's mean square before it divides by it.
                                maximum: 1
                                minimum: 1.0e-12
                                type: number
                                default: 1.0e-05
                              weightDecay:
                                description: Each gradient step shrinks the weights by the learning rate times this, as in
                                  AdamW.
                                maximum: 1000000000
                                minimum: 0
                                type: number
                                default: 0
                              batchSize:
                                description: The number of transitions in each gradient step.
                                maximum: 1048576
                                minimum: 1
                                type: integer
                                default: 256
                              bufferSize:
                                description: The number of transitions that the replay buffer holds, for each policy.
                                maximum: 2147483647
                                minimum: 1
                                type: integer
                                default: 1000000
                              learningStarts:
                                description: The environment steps before the first gradient step. Rollouts that start before
                                  then act at random.
                                maximum: 2147483647
                                minimum: 0
                                type: integer
                                default: 1000
                              updatesPerStep:
                                description: The number of gradient steps for each environment step.
                                maximum: 1024
                                type: number
                                default: 1
                                minimum: 0
                                exclusiveMinimum: true
                              nStep:
                                description: The number of rewards that a target sums before it bootstraps.
                                maximum: 1000
                                minimum: 1
                                type: integer
                                default: 1
                              hindsight:
                                description: 'Hindsight replay. `hindsight: {}` takes every default.'
                                type: object
                                properties:
                                  goals:
                                    description: For each transition that is replayed with its own goal, this many are replayed
                                      with a goal that was reached.
                                    maximum: 1000
                                    minimum: 1
                                    type: integer
                                    default: 4
                                  strategy:
                                    description: Whether that goal comes from a random later step of the episode, or from
                                      its last step.
                                    enum:
                                    - future
                                    - final
                                    type: string
                                    default: future
                              learningRate:
                                description: 'Adam''s step size: a number or a schedule.'
                                default: 0.0003
                                x-kubernetes-preserve-unknown-fields: true
                              tau:
                                description: How far the target networks move toward the online ones each time that they are
                                  updated.
                                maximum: 1
                                type: number
                                default: 0.005
                                minimum: 0
                                exclusiveMinimum: true
                              criticLearningRate:
                                description: The step size of the critics, and of any layers that they share. By default it
                                  is `learningRate`.
                                x-kubernetes-preserve-unknown-fields: true
                              policyDelay:
                                description: The actor and the target networks are updated once in this many gradient steps.
                                maximum: 1000
                                minimum: 1
                                type: integer
                                default: 2
                              explorationNoise:
                                description: 'The standard deviation of the noise on the actors'' actions, where the bounds
                                  are -1 and 1: a number or a schedule.'
                                default: 0.1
                                x-kubernetes-preserve-unknown-fields: true
                              targetNoise:
                                description: The standard deviation of the noise on the next action in a target.
                                maximum: 1000000000
                                minimum: 0
                                type: number
                                default: 0.2
                              targetNoiseClip:
                                description: That noise is clipped to this size.
                                maximum: 1000000000
                                minimum: 0
                                type: number
                                default: 0.5
                          custom:
                            description: Your own algorithm.
                            required:
                            - name
                            type: object
                            properties:
                              gamma:
                                description: The discount factor that `Batch.advantages`, the replay buffer's returns and
                                  `normalize.rewards` use.
                                maximum: 1
                                minimum: 0
                                type: number
                                default: 0.99
                              name:
                                description: module:Class, a subclass of `rollcast.CustomAlgorithm`.
                                maxLength: 1024
                                pattern: ^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$
                                type: string
                              config:
                                description: Keyword arguments for the class.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              head:
                                description: How actors turn the network's outputs into actions. It also decides which network
                                  the class is given.
                                enum:
                                - stochastic
                                - epsilonGreedy
                                - squashedGaussian
                                - deterministic
                                type: string
                                default: stochastic
                              initialLogStd:
                                description: For the `stochastic` head, the initial log standard deviation of Box actions.
                                maximum: 5
                                minimum: -20
                                type: number
                                default: 0
                              exploration:
                                description: For the other heads, the schedule of epsilon. `epsilonGreedy` has DQN's by default.
                                type: object
                                properties:
                                  start:
                                    description: Epsilon at the first step.
                                    maximum: 1
                                    minimum: 0
                                    type: number
                                    default: 1
                                  end:
                                    description: Epsilon once `fraction` of the steps are done.
                                    maximum: 1
                                    minimum: 0
                                    type: number
                                    default: 0.05
                                  fraction:
                                    description: The share of the job's steps over which epsilon falls.
                                    maximum: 1
                                    minimum: 0
                                    type: number
                                    default: 0.1
                                  perShard:
                                    description: 'Ape-X: instead of that schedule, shard i of n always has 0.4^(1 + 7i/(n-1)),
                                      or 0.4 if n is 1.'
                                    type: boolean
                                    default: false
                              explorationNoise:
                                description: For the `deterministic` head, the standard deviation of the noise on actions
                                  whose bounds are -1 and 1.
                                default: 0.1
                                x-kubernetes-preserve-unknown-fields: true
                              replay:
                                description: With this field, `learn` gets one batch from a replay buffer for each gradient
                                  step.
                                type: object
                                properties:
                                  batchSize:
                                    description: The number of transitions in each gradient step.
                                    maximum: 1048576
                                    minimum: 1
                                    type: integer
                                    default: 256
                                  bufferSize:
                                    description: The number of transitions that the replay buffer holds, for each policy.
                                    maximum: 2147483647
                                    minimum: 1
                                    type: integer
                                    default: 1000000
                                  learningStarts:
                                    description: The environment steps before the first gradient step. Rollouts that start
                                      before then act at random.
                                    maximum: 2147483647
                                    minimum: 0
                                    type: integer
                                    default: 1000
                                  updatesPerStep:
                                    description: The number of gradient steps for each environment step.
                                    maximum: 1024
                                    type: number
                                    default: 1
                                    minimum: 0
                                    exclusiveMinimum: true
                                  nStep:
                                    description: The number of rewards that a target sums before it bootstraps.
                                    maximum: 1000
                                    minimum: 1
                                    type: integer
                                    default: 1
                                  hindsight:
                                    description: 'Hindsight replay. `hindsight: {}` takes every default.'
                                    type: object
                                    properties:
                                      goals:
                                        description: For each transition that is replayed with its own goal, this many are
                                          replayed with a goal that was reached.
                                        maximum: 1000
                                        minimum: 1
                                        type: integer
                                        default: 4
                                      strategy:
                                        description: Whether that goal comes from a random later step of the episode, or from
                                          its last step.
                                        enum:
                                        - future
                                        - final
                                        type: string
                                        default: future
                        x-kubernetes-validations:
                        - rule: '(has(self.ppo) ? 1 : 0) + (has(self.impala) ? 1 : 0) + (has(self.dqn) ? 1 : 0) + (has(self.sac)
                            ? 1 : 0) + (has(self.td3) ? 1 : 0) + (has(self.custom) ? 1 : 0) == 1'
                          message: needs exactly one of ppo, impala, dqn, sac, td3, custom
                      network:
                        description: The architecture of the policy and the critic.
                        type: object
                        default:
                          hidden:
                          - 64
                          - 64
                          activation: tanh
                        properties:
                          hidden:
                            description: The width of each hidden layer of the policy's MLP, and by default of the critic's.
                            maxItems: 32
                            type: array
                            default:
                            - 64
                            - 64
                            items:
                              maximum: 16384
                              minimum: 1
                              type: integer
                          criticHidden:
                            maxItems: 32
                            type: array
                            description: The width of each hidden layer of the critic's MLP.
                            items:
                              maximum: 16384
                              minimum: 1
                              type: integer
                          activation:
                            description: The activation function between the MLPs' layers.
                            enum:
                            - tanh
                            - relu
                            - elu
                            - silu
                            type: string
                            default: tanh
                          layerNorm:
                            description: Whether each hidden layer of the MLPs has layer normalization before its activation.
                            type: boolean
                            default: false
                          criticOnly:
                            maxItems: 256
                            minItems: 1
                            type: array
                            description: Keys of a Dict observation that the critic sees and the policy does not. The trained
                              policy acts without them.
                            items:
                              maxLength: 32768
                              type: string
                              pattern: ^[^\x00]*$
                          convolutions:
                            maxItems: 32
                            type: array
                            description: The convolutional layers for each image in the observation. By default, an image
                              of at least 36x36 gets the three layers of the DQN paper, and a smaller one gets one 3x3 layer
                              of 16 channels. With this field, `imageFeatures` or `channelAxis`, Boxes of floats and small
                              boards count as images too.
                            items:
                              description: One convolutional layer, without padding, followed by ReLU.
                              required:
                              - channels
                              type: object
                              properties:
                                channels:
                                  description: The number of output channels.
                                  maximum: 16384
                                  minimum: 1
                                  type: integer
                                kernel:
                                  description: The width and height of the kernel.
                                  maximum: 64
                                  minimum: 1
                                  type: integer
                                  default: 3
                                stride:
                                  description: The stride in both directions.
                                  maximum: 64
                                  minimum: 1
                                  type: integer
                                  default: 1
                          imageFeatures:
                            maximum: 16384
                            minimum: 1
                            type: integer
                            description: The width of the linear layer after an image's convolutions. By default it is 512
                              for an image of at least 36x36, and 128 for a smaller one.
                          channelAxis:
                            enum:
                            - first
                            - last
                            type: string
                            description: Whether an image's channels come before its height and width, or after them. By default,
                              its two longest adjacent axes are the height and the width.
                          actionScaling:
                            description: Whether a Gaussian policy's actions from -1 to 1 are mapped onto the bounds of a
                              Box. `auto` does it for the dimensions that are off centre or very narrow.
                            enum:
                            - auto
                            - always
                            - never
                            type: string
                            default: auto
                          custom:
                            description: Your own network, which takes the whole observation, in place of the convolutions.
                            required:
                            - name
                            type: object
                            properties:
                              name:
                                description: The torch module, as module:Class. It is constructed with the observation space
                                  and `kwargs`.
                                maxLength: 1024
                                pattern: ^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$
                                type: string
                              kwargs:
                                description: Keyword arguments for the module's constructor.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                          lstm:
                            maximum: 16384
                            minimum: 1
                            type: integer
                            description: The hidden size of an LSTM, whose recurrent state lasts for an episode. It is for
                              PPO and IMPALA.
                        x-kubernetes-validations:
                        - rule: '!(has(self.custom) && has(self.convolutions))'
                          message: does not go with custom
                          fieldPath: .convolutions
                        - rule: '!(has(self.custom) && has(self.imageFeatures))'
                          message: does not go with custom
                          fieldPath: .imageFeatures
                      initialPolicy:
                        maxLength: 32768
                        minLength: 1
                        type: string
                        description: 'A policy whose weights and normalizer the job starts from: a run folder, a policy file
                          or a checkpoint, as a path or an s3:// URL.'
                        pattern: ^[^\x00]*$
                      fork:
                        description: Starts from a whole checkpoint of another run, with its optimizer, replay buffer and
                          open episodes. `steps` includes the steps of that run.
                        required:
                        - from
                        - steps
                        type: object
                        properties:
                          from:
                            description: The other run's folder, as a path or an s3:// URL. With `storage.claimName`, a relative
                              path is a folder on that claim.
                            maxLength: 32768
                            minLength: 1
                            type: string
                            pattern: ^[^\x00]*$
                          steps:
                            description: The step of the checkpoint. It is rounded up to a whole round.
                            maximum: 9007199254740992
                            minimum: 1
                            type: integer
                      changes:
                        maxItems: 1000
                        type: array
                        description: Changes hyperparameters at fixed steps, in increasing order. The run stays reproducible.
                        items:
                          description: New values of some settings, from one step on.
                          required:
                          - atSteps
                          - set
                          type: object
                          properties:
                            atSteps:
                              description: The values hold for the rollouts and updates that start at or after this step.
                              maximum: 9007199254740992
                              minimum: 1
                              type: integer
                            set:
                              description: The new values, by their paths below `spec.training`, such as algorithm.ppo.learningRate.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                      normalize:
                        description: Running normalization of observations and rewards. It is saved with the policy.
                        type: object
                        default:
                          observations: false
                          rewards: false
                        properties:
                          observations:
                            description: Standardizes observations by their running mean and standard deviation, and clips
                              them at 10.
                            type: boolean
                            default: false
                          rewards:
                            description: Divides rewards by the running standard deviation of the discounted return. Reported
                              returns are not scaled.
                            type: boolean
                            default: false
                          rewardLimit:
                            description: A scaled reward is clipped to this size. The run warns the first time that happens.
                            maximum: 1000000000
                            type: number
                            default: 10
                            minimum: 0
                            exclusiveMinimum: true
                      rewardClip:
                        description: How rewards are clipped for training. Clipping comes before any normalization.
                        type: object
                        properties:
                          sign:
                            description: 'Replaces each reward by its sign: -1, 0 or 1.'
                            type: boolean
                            default: false
                          min:
                            maximum: 1000000000
                            minimum: -1000000000
                            type: number
                            description: Lower rewards are raised to this value.
                          max:
                            maximum: 1000000000
                            minimum: -1000000000
                            type: number
                            description: Higher rewards are lowered to this value.
                        x-kubernetes-validations:
                        - rule: self.sign != (has(self.min) || has(self.max))
                          message: 'needs either sign: true, or min or max'
                        - rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                          message: has min above max
                      agents:
                        description: Which agents of a multi-agent environment share a policy, and how those learn.
                        type: object
                        default:
                          policies: []
                          share: true
                        properties:
                          policies:
                            description: Policies with the agents that use them. An agent acts with the first policy that
                              names it.
                            maxItems: 1024
                            type: array
                            default: []
                            items:
                              description: One policy, and the agents that act with it.
                              required:
                              - name
                              - agents
                              type: object
                              properties:
                                name:
                                  description: The policy's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                                  pattern: ^[^\x00]*$
                                agents:
                                  description: The names of the agents that act with this policy, with * and ? as wildcards.
                                    Their spaces must be equal.
                                  maxItems: 1024
                                  minItems: 1
                                  type: array
                                  items:
                                    maxLength: 253
                                    type: string
                                    pattern: ^[^\x00]*$
                                initialPolicy:
                                  maxLength: 32768
                                  minLength: 1
                                  type: string
                                  description: A run folder, policy file or checkpoint from which this policy starts, in place
                                    of the job's `initialPolicy`. It takes the weights that its first agent had there.
                                  pattern: ^[^\x00]*$
                                frozen:
                                  description: If true, the policy acts but does not learn.
                                  type: boolean
                                  default: false
                                scripted:
                                  maxLength: 1024
                                  pattern: ^(random|[A-Za-z_][\w.]*:[A-Za-z_][\w.]*)$
                                  type: string
                                  description: Your own class that chooses the actions, as module:Class, or `random`. The
                                    policy then has no network.
                                kwargs:
                                  type: object
                                  description: Keyword arguments for the `scripted` class.
                                  x-kubernetes-preserve-unknown-fields: true
                              x-kubernetes-validations:
                              - rule: '!(has(self.scripted) && has(self.initialPolicy))'
                                message: does not go with scripted
                                fieldPath: .initialPolicy
                              - rule: '!has(self.kwargs) || (has(self.scripted) && self.scripted != ''random'')'
                                message: needs a scripted class
                                fieldPath: .kwargs
                          share:
                            description: If true, agents that `policies` does not name share a policy when their spaces are
                              equal. If false, each has its own.
                            type: boolean
                            default: true
                          critic:
                            description: With `state`, each critic gets the environment's `state()` beside its agent's observation.
                              With PPO, that is MAPPO.
                            enum:
                            - observation
                            - state
                            type: string
                            default: observation
                          league:
                            description: 'Self-play against earlier versions. `league: {}` takes every default.'
                            type: object
                            properties:
                              everySteps:
                                description: A snapshot is taken of the first policy version at or after each multiple of
                                  this many steps.
                                maximum: 9007199254740992
                                minimum: 1
                                type: integer
                                default: 50000
                              size:
                                description: The most snapshots that are kept. They stay spread over the whole run, and include
                                  its first and its newest.
                                maximum: 64
                                minimum: 2
                                type: integer
                                default: 16
                              sampling:
                                description: How a snapshot is drawn for an episode. `prioritized` prefers those that the
                                  policy has lately lost to.
                                enum:
                                - uniform
                                - prioritized
                                type: string
                                default: prioritized
                              selfPlay:
                                description: The share of episodes in which the current version plays every seat, and all
                                  are learned from.
                                maximum: 1
                                minimum: 0
                                type: number
                                default: 0.2
                      commander:
                        description: The commander, a plug-in that decides what is collected and when the learner learns.
                        type: object
                        default:
                          name: naive
                          imports: []
                          config: {}
                        properties:
                          name:
                            description: The commander, as module:Class or as a name that was given to `register_commander`.
                            maxLength: 1024
                            pattern: ^[\w.-]+(:[\w.]+)?$
                            type: string
                            default: naive
                          imports:
                            description: Modules that the learner imports first, so that they can register the name.
                            maxItems: 32
                            type: array
                            default: []
                            items:
                              maxLength: 1024
                              pattern: ^\w[\w.]*$
                              type: string
                          config:
                            description: The commander's settings. They override those of its `default_config`.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      evaluation:
                        description: How often the policy is evaluated during training. Without this field, it is not evaluated.
                        type: object
                        properties:
                          everySteps:
                            maximum: 9007199254740992
                            minimum: 1
                            type: integer
                            description: Evaluates the first policy version at or after each multiple of this many steps,
                              and the final version.
                          everySeconds:
                            maximum: 2147483647
                            type: number
                            description: In async mode, evaluates the first policy version after each such interval, and the
                              final version.
                            minimum: 0
                            exclusiveMinimum: true
                          episodes:
                            description: The number of episodes in each evaluation.
                            maximum: 100000
                            minimum: 1
                            type: integer
                            default: 10
                          maxEpisodeSteps:
                            description: An evaluation episode is cut off after this many steps.
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                            default: 100000
                          stopAtReturn:
                            type: number
                            description: Ends the job with the first policy version whose mean evaluation return is at least
                              this.
                          env:
                            description: Plays the episodes in another environment, or with other `kwargs`.
                            type: object
                            properties:
                              id:
                                maxLength: 32768
                                minLength: 1
                                type: string
                                description: Another Gymnasium id, in place of the training environment's `id` or `factory`.
                                pattern: ^[^\x00]*$
                              factory:
                                maxLength: 1024
                                pattern: ^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$
                                type: string
                                description: Another factory, in place of the training environment's `id` or `factory`.
                              kwargs:
                                description: Keyword arguments. They override the training environment's, or with `id` or
                                  `factory` replace them all.
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              wrappers:
                                maxItems: 64
                                type: array
                                description: Wrappers, in place of the training environment's.
                                items:
                                  description: 'An environment wrapper: a class or function that takes an environment and
                                    returns another.'
                                  required:
                                  - name
                                  type: object
                                  properties:
                                    name:
                                      description: The wrapper, as module:callable, or the name of one of Gymnasium's own,
                                        such as TimeLimit.
                                      maxLength: 1024
                                      pattern: ^[A-Za-z_][\w.]*(:[A-Za-z_][\w.]*)?$
                                      type: string
                                    kwargs:
                                      description: Keyword arguments for the wrapper.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                              batched:
                                type: boolean
                                description: Whether this is a vector environment. By default it is one if the training environment
                                  is.
                            x-kubernetes-validations:
                            - rule: '!(has(self.id) && has(self.factory))'
                              message: takes at most one of id and factory
                          sample:
                            description: If true, actions are sampled from the policy, with the job's seed. Otherwise they
                              are deterministic.
                            type: boolean
                            default: false
                          opponents:
                            maxItems: 16
                            minItems: 1
                            type: array
                            description: In a game, the policy plays `episodes` episodes against each of these, in each seat
                              in turn, and only its own return counts. Each is `random`, `past` for earlier versions, module:Class,
                              or the path or URL of a policy.
                            items:
                              maxLength: 32768
                              minLength: 1
                              type: string
                              pattern: ^[^\x00]*$
                        x-kubernetes-validations:
                        - rule: has(self.everySteps) || has(self.everySeconds)
                          message: needs everySteps, or in async mode everySeconds
                      checkpoint:
                        description: How often the learner saves a checkpoint, and how many it keeps.
                        type: object
                        default:
                          everySeconds: 60
                          keep: 3
                        properties:
                          everySeconds:
                            description: The time between checkpoints.
                            maximum: 2147483647
                            type: number
                            default: 60
                            minimum: 0
                            exclusiveMinimum: true
                          keep:
                            description: The number of checkpoints to keep. Older ones are deleted, apart from those of `everySteps`.
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                            default: 3
                          everySteps:
                            maximum: 9007199254740992
                            minimum: 1
                            type: integer
                            description: Also saves the first policy version at or after each multiple of this many steps,
                              and never deletes those.
                      statusMetric:
                        maxLength: 128
                        minLength: 1
                        type: string
                        description: A field of metrics.jsonl, such as info/success, whose latest value the status shows as
                          `progress.metric`.
                        pattern: ^[^\x00]*$
                      taskTimeoutSeconds:
                        description: An actor is restarted if it takes longer than this over one rollout, or over one step
                          of an evaluation or of resimulating an episode.
                        maximum: 2147483647
                        type: number
                        default: 600
                        minimum: 0
                        exclusiveMinimum: true
                      spotChecks:
                        description: Now and then repeats a finished rollout, to test that the run is reproducible, for at
                          most 2% of the work. Turn it off for a simulator whose steps have side effects.
                        type: boolean
                        default: true
                      envState:
                        description: Whether an environment's `get_state` and `set_state` take the place of resimulation.
                          `auto` uses them if they pass a trial, which it leaves out if `spotChecks` is false. `always` requires
                          them, and trusts them.
                        enum:
                        - auto
                        - always
                        - never
                        type: string
                        default: auto
                      device:
                        description: 'The device for updates and remote inference: cpu, cuda, cuda:N, or auto, which takes
                          a GPU if there is one.'
                        maxLength: 8
                        pattern: ^(cpu|auto|cuda(:[0-9]{1,3})?)$
                        type: string
                        default: cpu
                      threads:
                        description: The number of threads for the learner's arithmetic, and for torch in an actor. It affects
                          the last bits of the weights only in a job that learns with torch.
                        maximum: 1024
                        minimum: 1
                        type: integer
                        default: 1
                      arithmetic:
                        description: Which libraries are pinned to the same kernels on every x86-64 CPU. `auto` pins NumPy,
                          which is enough for a job that learns on the compiled core. `portable` also pins torch, which slows
                          it down. `native` pins nothing.
                        enum:
                        - auto
                        - portable
                        - native
                        type: string
                        default: auto
                    x-kubernetes-validations:
                    - rule: '!has(self.network.lstm) || has(self.algorithm.ppo) || has(self.algorithm.impala)'
                      message: is for ppo, impala
                      fieldPath: .network.lstm
                    - rule: '!has(self.algorithm.dqn) || (!has(self.network.criticOnly) && self.agents.critic != ''state'')'
                      message: 'acts with its Q network, so it does not go with network.criticOnly or agents.critic: state'
                      fieldPath: .algorithm.dqn
                    - rule: self.shards * self.envsPerShard * self.rolloutSteps <= 67108864
                      message: shards x envsPerShard x rolloutSteps is above 67,108,864
                    - rule: self.mode == 'sync' || !has(self.algorithm.ppo)
                      message: async is for impala, dqn, sac, td3, custom
                      fieldPath: .mode
                    - rule: self.mode == 'sync' || self.policyLag == 0
                      message: is for sync mode
                      fieldPath: .policyLag
                    - rule: self.mode == 'async' || !self.?evaluation.?everySeconds.hasValue()
                      message: is for async mode
                      fieldPath: .evaluation.everySeconds
                    - rule: self == oldSelf
                      message: cannot change; submit a new sweep
                  learner:
                    description: The learners, which update the policy from the actors' rollouts.
                    type: object
                    default:
                      env: []
                      replicas: 1
                    properties:
                      image:
                        maxLength: 32768
                        minLength: 1
                        type: string
                        description: The container image, in place of the default. Kubernetes only.
                        pattern: ^[^\x00]*$
                      resources:
                        type: object
                        description: The container's resource requests and limits, including GPUs, written as in a pod. Kubernetes
                          only.
                        x-kubernetes-preserve-unknown-fields: true
                      template:
                        description: A pod template that is merged over the pod that Rollcast builds. Kubernetes only.
                        type: object
                        properties:
                          metadata:
                            description: The pod's labels and annotations.
                            type: object
                            properties:
                              labels:
                                type: object
                                description: Labels to add to the pod.
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                description: Annotations to add to the pod.
                                additionalProperties:
                                  type: string
                          spec:
                            type: object
                            description: Any fields of a pod's spec, merged over Rollcast's. A container not named `rollcast`
                              is a sidecar.
                            x-kubernetes-preserve-unknown-fields: true
                      command:
                        maxItems: 256
                        minItems: 1
                        type: array
                        description: The program to run and its arguments, taken literally. It is required if the job has
                          no `training`.
                        items:
                          maxLength: 32768
                          type: string
                          pattern: ^[^\x00]*$
                      env:
                        description: Environment variables for this role, in addition to those that Rollcast sets.
                        maxItems: 256
                        type: array
                        default: []
                        items:
                          description: An environment variable.
                          required:
                          - name
                          type: object
                          properties:
                            name:
                              description: The variable's name.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                              type: string
                              x-kubernetes-validations:
                              - rule: self != 'COMPONENT_NAME' && !self.startsWith('ROLLCAST_')
                                message: 'is reserved: Rollcast sets it'
                            value:
                              description: The variable's value. It is taken literally, so $(NAME) is not expanded.
                              maxLength: 32768
                              type: string
                              default: ""
                              pattern: ^[^\x00]*$
                      replicas:
                        description: The number of learners. Several built-in learners share each gradient step, so it affects
                          the weights.
                        maximum: 64
                        minimum: 1
                        type: integer
                        default: 1
                        x-kubernetes-validations:
                        - rule: self == oldSelf
                          message: cannot change; submit a new sweep
                  actor:
                    description: The actors, which step environments and send rollouts to the learner.
                    type: object
                    default:
                      env: []
                      replicas: 2
                    properties:
                      image:
                        maxLength: 32768
                        minLength: 1
                        type: string
                        description: The container image, in place of the default. Kubernetes only.
                        pattern: ^[^\x00]*$
                      resources:
                        type: object
                        description: The container's resource requests and limits, including GPUs, written as in a pod. Kubernetes
                          only.
                        x-kubernetes-preserve-unknown-fields: true
                      template:
                        description: A pod template that is merged over the pod that Rollcast builds. Kubernetes only.
                        type: object
                        properties:
                          metadata:
                            description: The pod's labels and annotations.
                            type: object
                            properties:
                              labels:
                                type: object
                                description: Labels to add to the pod.
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                description: Annotations to add to the pod.
                                additionalProperties:
                                  type: string
                          spec:
                            type: object
                            description: Any fields of a pod's spec, merged over Rollcast's. A container not named `rollcast`
                              is a sidecar.
                            x-kubernetes-preserve-unknown-fields: true
                      command:
                        maxItems: 256
                        minItems: 1
                        type: array
                        description: The program to run and its arguments, taken literally. It is required if the job has
                          no `training`.
                        items:
                          maxLength: 32768
                          type: string
                          pattern: ^[^\x00]*$
                      env:
                        description: Environment variables for this role, in addition to those that Rollcast sets.
                        maxItems: 256
                        type: array
                        default: []
                        items:
                          description: An environment variable.
                          required:
                          - name
                          type: object
                          properties:
                            name:
                              description: The variable's name.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                              type: string
                              x-kubernetes-validations:
                              - rule: self != 'COMPONENT_NAME' && !self.startsWith('ROLLCAST_')
                                message: 'is reserved: Rollcast sets it'
                            value:
                              description: The variable's value. It is taken literally, so $(NAME) is not expanded.
                              maxLength: 32768
                              type: string
                              default: ""
                              pattern: ^[^\x00]*$
                      replicas:
                        description: The number of actors. It may change while the job runs, and does not affect the weights
                          of a sync job.
                        maximum: 5000
                        minimum: 0
                        type: integer
                        default: 2
                      autoscale:
                        description: Chooses the number of actors from the measured time of collecting and learning. `replicas`
                          is then only the number to start with.
                        required:
                        - max
                        type: object
                        properties:
                          min:
                            description: The fewest actors. It must not be below `faultTolerance.minimalPeers`.
                            maximum: 5000
                            minimum: 1
                            type: integer
                            default: 1
                          max:
                            description: The most actors. No more than `training.shards` are ever started.
                            maximum: 5000
                            minimum: 1
                            type: integer
                        x-kubernetes-validations:
                        - rule: self.min <= self.max
                          message: has min above max
                  evaluator:
                    description: The evaluators, which play evaluation episodes so that the actors need not.
                    type: object
                    default:
                      env: []
                      replicas: 0
                    properties:
                      image:
                        maxLength: 32768
                        minLength: 1
                        type: string
                        description: The container image, in place of the default. Kubernetes only.
                        pattern: ^[^\x00]*$
                      resources:
                        type: object
                        description: The container's resource requests and limits, including GPUs, written as in a pod. Kubernetes
                          only.
                        x-kubernetes-preserve-unknown-fields: true
                      template:
                        description: A pod template that is merged over the pod that Rollcast builds. Kubernetes only.
                        type: object
                        properties:
                          metadata:
                            description: The pod's labels and annotations.
                            type: object
                            properties:
                              labels:
                                type: object
                                description: Labels to add to the pod.
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                description: Annotations to add to the pod.
                                additionalProperties:
                                  type: string
                          spec:
                            type: object
                            description: Any fields of a pod's spec, merged over Rollcast's. A container not named `rollcast`
                              is a sidecar.
                            x-kubernetes-preserve-unknown-fields: true
                      command:
                        maxItems: 256
                        minItems: 1
                        type: array
                        description: The program to run and its arguments, taken literally. It is required if the job has
                          no `training`.
                        items:
                          maxLength: 32768
                          type: string
                          pattern: ^[^\x00]*$
                      env:
                        description: Environment variables for this role, in addition to those that Rollcast sets.
                        maxItems: 256
                        type: array
                        default: []
                        items:
                          description: An environment variable.
                          required:
                          - name
                          type: object
                          properties:
                            name:
                              description: The variable's name.
                              maxLength: 253
                              pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                              type: string
                              x-kubernetes-validations:
                              - rule: self != 'COMPONENT_NAME' && !self.startsWith('ROLLCAST_')
                                message: 'is reserved: Rollcast sets it'
                            value:
                              description: The variable's value. It is taken literally, so $(NAME) is not expanded.
                              maxLength: 32768
                              type: string
                              default: ""
                              pattern: ^[^\x00]*$
                      replicas:
                        description: The number of evaluators. With none, the actors play the evaluation episodes.
                        maximum: 5000
                        minimum: 0
                        type: integer
                        default: 0
                  faultTolerance:
                    description: How often components are restarted, how many actors the learner needs, and the timeouts.
                    type: object
                    default:
                      enableRejoin: true
                      minimalPeers: 1
                      startupTimeoutSeconds: 1800
                      timeoutForMinimalPeersSeconds: 300
                      peerTimeoutSeconds: 10
                      maxRejoinTimes: 5
                      removeFailedContainers: false
                      maxMessageBytes: 8589934592
                      messageCache:
                        enabled: true
                        maxLength: 1024
                    properties:
                      enableRejoin:
                        description: If true, components are restarted. If false, a failed or disrupted learner or actor fails
                          the job.
                        type: boolean
                        default: true
                      minimalPeers:
                        description: The fewest actors that the learner works with.
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                        default: 1
                      startupTimeoutSeconds:
                        description: The job fails if the learner and `minimalPeers` actors have not started within this time.
                        maximum: 2147483647
                        type: number
                        default: 1800
                        minimum: 0
                        exclusiveMinimum: true
                      timeoutForMinimalPeersSeconds:
                        description: How long the learner waits with fewer than `minimalPeers` actors before it fails the
                          job.
                        maximum: 2147483647
                        type: number
                        default: 300
                        minimum: 0
                        exclusiveMinimum: true
                      peerTimeoutSeconds:
                        description: A frozen or cut-off peer counts as lost within this time. A killed one is noticed at
                          once.
                        maximum: 3600
                        minimum: 1
                        type: number
                        default: 10
                      learnerTimeoutSeconds:
                        maximum: 2147483647
                        minimum: 1
                        type: number
                        description: The built-in learner is restarted once it has been stuck or frozen for this long. Without
                          this field, the status only says so. A whole `learn` of your own algorithm must fit into this time.
                      maxRejoinTimes:
                        description: The most times in a row that a component is restarted. The count resets after it has
                          run for ten minutes.
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                        default: 5
                      removeFailedContainers:
                        description: If true, a failed pod that will not be restarted is deleted. Otherwise it is kept for
                          its logs.
                        type: boolean
                        default: false
                      maxMessageBytes:
                        description: The largest message. Its sender refuses a larger one, and its receiver drops and counts
                          it.
                        maximum: 9007199254740992
                        minimum: 1048576
                        type: integer
                        default: 8589934592
                      messageCache:
                        description: The cache of messages that your own programs send to disconnected peers.
                        type: object
                        default:
                          enabled: true
                          maxLength: 1024
                        properties:
                          enabled:
                            description: If true, messages for a disconnected peer are kept, and delivered when it or its
                              replacement connects.
                            type: boolean
                            default: true
                          maxLength:
                            description: The most messages that are kept for one peer. Beyond that, the oldest is dropped,
                              logged and counted.
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                            default: 1024
                  image:
                    maxLength: 32768
                    minLength: 1
                    type: string
                    description: The container image of every role. The chart sets the default. Kubernetes only.
                    pattern: ^[^\x00]*$
                  imagePullPolicy:
                    enum:
                    - Always
                    - IfNotPresent
                    - Never
                    type: string
                    description: The pull policy of every role's image. The chart sets the default. Kubernetes only.
                  imagePullSecrets:
                    maxItems: 32
                    type: array
                    description: Secrets with credentials for private registries, in addition to the chart's. Kubernetes only.
                    items:
                      description: A Secret with a registry's credentials.
                      required:
                      - name
                      type: object
                      properties:
                        name:
                          description: The Secret's name, in the job's namespace.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                  priorityClassName:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                    description: The PriorityClass of the job's pods, which also decides the job's place in the queue. Kubernetes
                      only.
                  code:
                    description: Your own Python files, and the packages that they need.
                    type: object
                    properties:
                      configMap:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                        description: The ConfigMap whose files become the components' working directory. A local run reads
                          it from the job file.
                      bundle:
                        description: The folder that becomes the components' working directory. `rollcast submit --code` sets
                          this field.
                        required:
                        - sha256
                        type: object
                        properties:
                          sha256:
                            description: The hash of the archive, which each pod checks.
                            maxLength: 64
                            pattern: ^[0-9a-f]{64}$
                            type: string
                          parts:
                            maximum: 20
                            minimum: 1
                            type: integer
                            description: The number of ConfigMaps that hold the archive.
                          url:
                            maxLength: 512
                            pattern: ^s3://[a-z0-9][-.a-z0-9]*(/[A-Za-z0-9_][-._=A-Za-z0-9]*)+/?$
                            type: string
                            description: The folder of a bucket that holds the archive, if it is too large for ConfigMaps.
                        x-kubernetes-validations:
                        - rule: has(self.parts) != has(self.url)
                          message: needs exactly one of parts and url
                      requirements:
                        maxItems: 256
                        type: array
                        description: Packages that each pod installs as it starts, each as name==version. A local run only
                          checks their versions.
                        items:
                          maxLength: 256
                          pattern: ^[A-Za-z0-9][-._A-Za-z0-9]*(\[[-._A-Za-z0-9, ]*\])? *== *[0-9][-._+!A-Za-z0-9]*( *;[ -~]+)?$
                          type: string
                      indexUrl:
                        maxLength: 1024
                        pattern: ^https?://[!-~]+$
                        type: string
                        description: The package index for `requirements`, in place of pip's default.
                    x-kubernetes-validations:
                    - rule: has(self.configMap) || has(self.bundle) || has(self.requirements)
                      message: needs configMap, bundle or requirements
                    - rule: '!(has(self.configMap) && has(self.bundle))'
                      message: does not go with configMap
                      fieldPath: .bundle
                    - rule: has(self.requirements) || !has(self.indexUrl)
                      message: needs requirements
                      fieldPath: .indexUrl
                    - rule: self == oldSelf
                      message: cannot change; submit a new sweep
                  redis:
                    description: Changes to the pod of the job's Redis, or the address of a Redis of your own. Kubernetes
                      only.
                    type: object
                    properties:
                      image:
                        maxLength: 32768
                        minLength: 1
                        type: string
                        description: The container image, in place of the default. Kubernetes only.
                        pattern: ^[^\x00]*$
                      resources:
                        type: object
                        description: The container's resource requests and limits, including GPUs, written as in a pod. Kubernetes
                          only.
                        x-kubernetes-preserve-unknown-fields: true
                      template:
                        description: A pod template that is merged over the pod that Rollcast builds. Kubernetes only.
                        type: object
                        properties:
                          metadata:
                            description: The pod's labels and annotations.
                            type: object
                            properties:
                              labels:
                                type: object
                                description: Labels to add to the pod.
                                additionalProperties:
                                  type: string
                              annotations:
                                type: object
                                description: Annotations to add to the pod.
                                additionalProperties:
                                  type: string
                          spec:
                            type: object
                            description: Any fields of a pod's spec, merged over Rollcast's. A container not named `rollcast`
                              is a sidecar.
                            x-kubernetes-preserve-unknown-fields: true
                      urlSecret:
                        description: The Secret that holds the redis:// or rediss:// URL of your own Redis. The job then starts
                          no Redis.
                        required:
                        - name
                        type: object
                        properties:
                          name:
                            description: The Secret's name, in the job's namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            type: string
                          key:
                            description: The key within the Secret.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                            default: url
                  storage:
                    description: Where the run folder is kept. On a cluster, a job with `training` gets a volume claim unless
                      it has a `url`.
                    type: object
                    properties:
                      url:
                        maxLength: 512
                        pattern: ^s3://[a-z0-9][-.a-z0-9]*(/[A-Za-z0-9_][-._=A-Za-z0-9]*)+/?$
                        type: string
                        description: Keeps the run folder at s3://BUCKET/FOLDER, in place of a volume claim. A job with the
                          same URL resumes from it. This is the only field of `storage` that a local run uses.
                      credentialsSecret:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                        description: 'For `url`: a Secret whose keys, such as AWS_ACCESS_KEY_ID, become the learner''s environment
                          variables.'
                      size:
                        maxLength: 32
                        pattern: ^[0-9]+(\.[0-9]+)?([kMGTPE]|[KMGTPE]i)$
                        type: string
                        description: The size of the volume claim that Rollcast creates, such as 10Gi. The chart sets the
                          default.
                      storageClassName:
                        maxLength: 253
                        type: string
                        description: The storage class of the volume claim that Rollcast creates. The chart sets the default.
                        pattern: ^[^\x00]*$
                      accessMode:
                        enum:
                        - ReadWriteOnce
                        - ReadWriteMany
                        type: string
                        description: The access mode of the volume claim that Rollcast creates. The chart sets the default.
                      deleteWithJob:
                        description: If true, deleting the job also deletes the claim that Rollcast created, with the checkpoints
                          and the policy.
                        type: boolean
                        default: false
                      ttlSeconds:
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                        description: The claim that Rollcast created is deleted once no unfinished job has used it for this
                          long. Without this field or a default in the chart, it is kept.
                      claimName:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                        description: The name of an existing volume claim to use. Rollcast never changes or deletes it.
                      folder:
                        maxLength: 253
                        pattern: ^[A-Za-z0-9][-._A-Za-z0-9]*(/[A-Za-z0-9][-._A-Za-z0-9]*)*$
                        type: string
                        description: The run folder on `claimName`. By default it is a new folder. Name an earlier job's folder
                          to continue it.
                    x-kubernetes-validations:
                    - rule: has(self.claimName) || !has(self.folder)
                      message: needs claimName
                      fieldPath: .folder
                    - rule: '!(has(self.claimName) && has(self.size))'
                      message: is for a new claim, so it does not go with claimName
                      fieldPath: .size
                    - rule: '!(has(self.claimName) && has(self.storageClassName))'
                      message: is for a new claim, so it does not go with claimName
                      fieldPath: .storageClassName
                    - rule: '!(has(self.claimName) && has(self.accessMode))'
                      message: is for a new claim, so it does not go with claimName
                      fieldPath: .accessMode
                    - rule: '!(has(self.claimName) && self.deleteWithJob)'
                      message: is for a new claim, so it does not go with claimName
                      fieldPath: .deleteWithJob
                    - rule: '!(has(self.claimName) && has(self.ttlSeconds))'
                      message: is for a new claim, so it does not go with claimName
                      fieldPath: .ttlSeconds
                    - rule: '!(has(self.url) && has(self.size))'
                      message: is for a claim, so it does not go with url
                      fieldPath: .size
                    - rule: '!(has(self.url) && has(self.storageClassName))'
                      message: is for a claim, so it does not go with url
                      fieldPath: .storageClassName
                    - rule: '!(has(self.url) && has(self.accessMode))'
                      message: is for a claim, so it does not go with url
                      fieldPath: .accessMode
                    - rule: '!(has(self.url) && self.deleteWithJob)'
                      message: is for a claim, so it does not go with url
                      fieldPath: .deleteWithJob
                    - rule: '!(has(self.url) && has(self.ttlSeconds))'
                      message: is for a claim, so it does not go with url
                      fieldPath: .ttlSeconds
                    - rule: '!(has(self.url) && has(self.claimName))'
                      message: is for a claim, so it does not go with url
                      fieldPath: .claimName
                    - rule: has(self.url) || !has(self.credentialsSecret)
                      message: needs url
                      fieldPath: .credentialsSecret
                    - rule: self == oldSelf
                      message: cannot change; submit a new sweep
                  tracking:
                    description: Sends the run's settings, metrics and final policy to MLflow or Weights & Biases.
                    type: object
                    properties:
                      mlflow:
                        description: 'An MLflow tracking server. `mlflow: {}` takes every default.'
                        type: object
                        properties:
                          uri:
                            maxLength: 2048
                            pattern: ^[a-z][-+.a-z0-9]*(:\S+)?$
                            type: string
                            description: The server's address, such as http://mlflow:5000. By default it is the variable MLFLOW_TRACKING_URI.
                          experiment:
                            description: The experiment that the run goes into. It is created if it does not exist.
                            maxLength: 250
                            minLength: 1
                            type: string
                            default: rollcast
                            pattern: ^[^\x00]*$
                      wandb:
                        description: 'Weights & Biases. `wandb: {}` takes every default.'
                        type: object
                        properties:
                          project:
                            description: The project that the run goes into.
                            maxLength: 250
                            minLength: 1
                            type: string
                            default: rollcast
                            pattern: ^[^\x00]*$
                          entity:
                            maxLength: 250
                            minLength: 1
                            type: string
                            description: The user or team that owns the project. By default it is that of the API key.
                            pattern: ^[^\x00]*$
                          mode:
                            enum:
                            - online
                            - offline
                            type: string
                            description: '`offline` writes to wandb/ in the run folder, for `wandb sync`. By default it is
                              the variable WANDB_MODE.'
                      runName:
                        maxLength: 250
                        minLength: 1
                        type: string
                        description: The run's name in the trackers. By default it is the job's name.
                        pattern: ^[^\x00]*$
                      credentialsSecret:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                        description: A Secret whose keys, such as WANDB_API_KEY, become the learner's environment variables.
                          Kubernetes only.
                    x-kubernetes-validations:
                    - rule: has(self.mlflow) || has(self.wandb)
                      message: needs mlflow or wandb
                  encryption:
                    description: '`curve` encrypts all messages between components, with ZeroMQ''s CURVE. Kubernetes only.'
                    enum:
                    - none
                    - curve
                    type: string
                    default: none
                  suspend:
                    description: If true, the job saves a checkpoint and frees every pod. It resumes once this is false. Kubernetes
                      only.
                    type: boolean
                    default: false
                  activeDeadlineSeconds:
                    maximum: 2147483647
                    minimum: 1
                    type: integer
                    description: The job fails once it has been active for this long since it started or last resumed. Kubernetes
                      only.
                  ttlSecondsAfterFinished:
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    description: The job is deleted this long after it succeeded or failed. Kubernetes only.
                  cleanPodPolicy:
                    description: Which pods are deleted when the job ends. `Running` keeps those that ended, for their logs.
                      Kubernetes only.
                    enum:
                    - Running
                    - All
                    type: string
                    default: Running
                x-kubernetes-validations:
                - rule: has(self.training) || self.learner.replicas == 0 || has(self.learner.command)
                  message: is required, because the job has no spec.training
                  fieldPath: .learner.command
                - rule: has(self.training) || self.actor.replicas == 0 || has(self.actor.command)
                  message: is required, because the job has no spec.training
                  fieldPath: .actor.command
                - rule: has(self.training) || self.evaluator.replicas == 0 || has(self.evaluator.command)
                  message: is required, because the job has no spec.training
                  fieldPath: .evaluator.command
                - rule: '!has(self.training) || self.actor.replicas > 0'
                  message: should be at least 1 in a job with spec.training
                  fieldPath: .actor.replicas
                - rule: self.faultTolerance.minimalPeers == 1 || self.faultTolerance.minimalPeers <= self.actor.replicas ||
                    has(self.actor.autoscale)
                  message: is above spec.actor.replicas
                  fieldPath: .faultTolerance.minimalPeers
                - rule: '!has(self.actor.autoscale) || (has(self.training) && !has(self.learner.command))'
                  message: needs the built-in learner, which measures the rounds
                  fieldPath: .actor.autoscale
                - rule: '!has(self.actor.autoscale) || self.faultTolerance.minimalPeers <= self.actor.autoscale.min'
                  message: is above spec.actor.autoscale.min
                  fieldPath: .faultTolerance.minimalPeers
                - rule: self.learner.replicas == 1 || !(self.?learner.?command.hasValue())
                  message: 'should be 1 with learner.command: only the built-in learners form a group'
                  fieldPath: .learner.replicas
                - rule: self.learner.replicas == 1 || !(self.?training.?algorithm.?custom.hasValue())
                  message: 'should be 1 with training.algorithm.custom: it takes its own gradient steps'
                  fieldPath: .learner.replicas
                - rule: self.learner.replicas == 1 || !(self.encryption != 'none')
                  message: 'should be 1 with encryption: torch.distributed does not encrypt gradients'
                  fieldPath: .learner.replicas
                - rule: has(self.training) || !self.?storage.?url.hasValue()
                  message: needs spec.training
                  fieldPath: .storage.url
                - rule: '!has(self.tracking) || (has(self.training) && !has(self.learner.command))'
                  message: needs the built-in learner
                  fieldPath: .tracking
              parameters:
                description: The settings to vary, by their paths below `job`, such as training.algorithm.ppo.learningRate.
                maxProperties: 16
                type: object
                default: {}
                additionalProperties:
                  description: The values that one setting may take. Give either `values`, or `min` and `max`.
                  type: object
                  properties:
                    values:
                      maxItems: 2000
                      minItems: 1
                      type: array
                      description: The values to choose from.
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                        nullable: true
                    min:
                      maximum: 9007199254740992
                      minimum: -9007199254740992
                      type: number
                      description: The lowest value of a range.
                    max:
                      maximum: 9007199254740992
                      minimum: -9007199254740992
                      type: number
                      description: The highest value of a range.
                    log:
                      description: If true, the range is uniform in the logarithm, as suits a learning rate.
                      type: boolean
                      default: false
                    integer:
                      description: If true, the range has only whole numbers. That is implied for a job's own fields, but
                        not inside `kwargs`.
                      type: boolean
                      default: false
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot change; submit a new sweep
              seeds:
                maxItems: 2000
                minItems: 1
                type: array
                description: Trains each candidate once with each of these as its `training.seed`. By default, the job's own
                  seed is used.
                items:
                  maximum: 9007199254740992
                  minimum: 0
                  type: integer
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot change; submit a new sweep
              strategy:
                description: How the candidates are chosen. The default is `grid`.
                type: object
                default:
                  grid: {}
                properties:
                  grid:
                    description: 'Every combination of the parameters'' `values`. Write it as `grid: {}`.'
                    type: object
                    properties: {}
                  random:
                    description: Independent random draws.
                    type: object
                    properties:
                      trials:
                        description: The number of candidates. Each is trained once for each seed.
                        maximum: 2000
                        minimum: 1
                        type: integer
                        default: 10
                  halving:
                    description: Successive halving.
                    type: object
                    properties:
                      trials:
                        description: The number of candidates. Each is trained once for each seed.
                        maximum: 2000
                        minimum: 1
                        type: integer
                        default: 9
                      factor:
                        description: At each pause, one in this many candidates goes on, to this many times the steps.
                        maximum: 100
                        minimum: 2
                        type: integer
                        default: 3
                      minSteps:
                        maximum: 9007199254740992
                        minimum: 1
                        type: integer
                        description: The step of the first pause. By default, there are as many pauses as it takes to leave
                          about one candidate.
                  tpe:
                    description: Optuna's tree-structured Parzen estimator.
                    type: object
                    properties:
                      trials:
                        description: The number of candidates. Each is trained once for each seed.
                        maximum: 2000
                        minimum: 1
                        type: integer
                        default: 20
                      batchSize:
                        description: This many candidates are chosen together, once all earlier ones have ended.
                        maximum: 2000
                        minimum: 1
                        type: integer
                        default: 4
                      startupTrials:
                        description: The first this many candidates are drawn at random.
                        maximum: 2000
                        minimum: 1
                        type: integer
                        default: 8
                  pbt:
                    description: Population-based training.
                    required:
                    - everySteps
                    type: object
                    properties:
                      population:
                        description: The number of candidates that train side by side.
                        maximum: 2000
                        minimum: 2
                        type: integer
                        default: 8
                      everySteps:
                        description: The number of steps between two comparisons.
                        maximum: 9007199254740992
                        minimum: 1
                        type: integer
                      fraction:
                        description: The share of the population that is replaced each time, and also the share that is forked.
                          It is at least one candidate.
                        maximum: 0.5
                        type: number
                        default: 0.25
                        minimum: 0
                        exclusiveMinimum: true
                      resampleProbability:
                        description: The probability that a fork draws a parameter afresh. Otherwise it takes a step from
                          its parent's value.
                        maximum: 1
                        minimum: 0
                        type: number
                        default: 0.25
                      perturbation:
                        description: The size of that step. On a `log` range, the value is multiplied or divided by 1 plus
                          this. On any other range, it moves by half of this share of the range.
                        maximum: 1
                        type: number
                        default: 0.2
                        minimum: 0
                        exclusiveMinimum: true
                x-kubernetes-validations:
                - rule: '(has(self.grid) ? 1 : 0) + (has(self.random) ? 1 : 0) + (has(self.halving) ? 1 : 0) + (has(self.tpe)
                    ? 1 : 0) + (has(self.pbt) ? 1 : 0) == 1'
                  message: needs exactly one of grid, random, halving, tpe, pbt
                - rule: self == oldSelf
                  message: cannot change; submit a new sweep
              objective:
                description: What is compared. The default is the highest evaluation return.
                type: object
                default:
                  metric: evalReturn
                  goal: maximize
                properties:
                  metric:
                    description: A field of metrics.jsonl, such as meanReturn or info/success. A trial's score is its last
                      value.
                    maxLength: 128
                    minLength: 1
                    type: string
                    default: evalReturn
                    pattern: ^[^\x00]*$
                  goal:
                    description: Whether a higher or a lower score is better.
                    enum:
                    - maximize
                    - minimize
                    type: string
                    default: maximize
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot change; submit a new sweep
              seed:
                description: The seed of the sweep's own random choices.
                maximum: 9007199254740992
                minimum: 0
                type: integer
                default: 0
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot change; submit a new sweep
              parallelism:
                description: The most trials that run at once. It changes only how long the sweep takes.
                maximum: 2000
                minimum: 1
                type: integer
                default: 1
              suspend:
                description: If true, the running trials are suspended, and no others start. Kubernetes only.
                type: boolean
                default: false
            x-kubernetes-validations:
            - rule: self.?seeds.hasValue() == oldSelf.?seeds.hasValue()
              message: cannot change; submit a new sweep
              fieldPath: .seeds
            - rule: self.?job.?training.hasValue() == oldSelf.?job.?training.hasValue()
              message: cannot change; submit a new sweep
              fieldPath: .job.training
            - rule: self.?job.?code.hasValue() == oldSelf.?job.?code.hasValue()
              message: cannot change; submit a new sweep
              fieldPath: .job.code
            - rule: self.?job.?storage.hasValue() == oldSelf.?job.?storage.hasValue()
              message: cannot change; submit a new sweep
              fieldPath: .job.storage
          status:
            description: What the sweep is doing.
            type: object
            properties:
              phase:
                description: 'The phase of the sweep: Pending, Running, Suspended, Succeeded or Failed.'
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                type: string
              reason:
                description: Why the sweep is in this phase, in one word.
                type: string
              message:
                description: Why the sweep is in this phase, in full.
                type: string
              conditions:
                description: The phase and reproducibility, as standard conditions.
                type: array
                items:
                  description: A standard Kubernetes condition.
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                  properties:
                    type:
                      description: 'The name of the condition: Running, Suspended, Succeeded, Failed, Reproducible or UpToDate.'
                      type: string
                    status:
                      description: Whether the condition holds.
                      enum:
                      - "True"
                      - "False"
                      type: string
                    reason:
                      description: Why the condition has this status, in one word.
                      type: string
                    message:
                      description: Why the condition has this status, in full.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation of the job that this describes.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              reproducible:
                description: Whether the winner and its weights are certain to equal those of an undisturbed sweep.
                type: boolean
              reproducibleReason:
                type: string
                description: Why `reproducible` is false.
              stage:
                description: The number of times that the strategy has compared the candidates.
                type: integer
              running:
                description: The number of trials that are running.
                type: integer
              ended:
                description: The number of trials that have succeeded, failed or been stopped.
                type: integer
              failed:
                description: The number of trials that have failed.
                type: integer
              best:
                description: The winner, or until the sweep ends the best of the candidates that have come furthest.
                required:
                - name
                - parameters
                - seed
                - score
                - meanScore
                type: object
                properties:
                  name:
                    description: The trial's name.
                    type: string
                  parameters:
                    description: The value of each parameter. With `pbt`, these are the last values.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  seed:
                    description: The trial's seed.
                    type: integer
                  score:
                    description: The trial's own score.
                    type: number
                  meanScore:
                    description: The candidate's mean score over its seeds.
                    type: number
              trials:
                description: Every trial so far, in the order in which they were chosen.
                type: array
                items:
                  description: 'One run of a sweep: one candidate with one seed.'
                  required:
                  - name
                  - candidate
                  - seed
                  - point
                  type: object
                  properties:
                    name:
                      description: The name of the trial's run folder.
                      type: string
                    candidate:
                      description: The number of the candidate, which is one choice of values. Its trials differ only in their
                        seeds.
                      type: integer
                    seed:
                      description: The trial's `training.seed`.
                      type: integer
                    point:
                      description: 'A number for each parameter, in the order of their paths: its value, or its position among
                        `values`.'
                      type: array
                      items:
                        type: number
                    parent:
                      type: string
                      description: The trial that this one was forked from.
                    forkSteps:
                      type: integer
                      description: The step at which it was forked.
                    phase:
                      description: 'The phase of the trial: Pending, Running, Paused, Stopped, Succeeded or Failed.'
                      enum:
                      - Pending
                      - Running
                      - Paused
                      - Stopped
                      - Succeeded
                      - Failed
                      type: string
                    steps:
                      description: The step at which it last paused or ended.
                      type: integer
                    score:
                      type: number
                      description: The objective's value at that step.
                    message:
                      type: string
                      description: Why it has failed.
                    launches:
                      description: The number of jobs that have been started for it. Each goes on in the same run folder.
                      type: integer
                    faults:
                      type: integer
                      description: The number of its jobs in a row that have failed for reasons other than its own.
              startTime:
                type: string
                description: When the sweep started.
              completionTime:
                type: string
                description: When the sweep succeeded or failed.
              observedGeneration:
                type: integer
                description: The generation of the sweep that this describes. Kubernetes only.
              defaultImage:
                type: string
                description: The chart's default image when the sweep started, which all its trials get. Kubernetes only.
              storage:
                description: The folder that holds `trials/`, unless the job has `storage.url`. Kubernetes only.
                required:
                - claimName
                - folder
                type: object
                properties:
                  claimName:
                    description: The name of the PersistentVolumeClaim.
                    type: string
                  folder:
                    description: The path of the run folder on that claim's volume.
                    type: string
              readerPod:
                type: string
                description: The spec, as JSON, of the pod through which `rollcast fetch` reads that folder. Kubernetes only.
