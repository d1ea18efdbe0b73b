apiVersion: rollcast.dev/v1alpha1
kind: TrainingSweep
metadata:
  name: sweep
spec:
  job:
    training:
      env:
        factory: tests.helpers.toy_envs:walk
        kwargs: {}
        wrappers: []
        atari: false
        batched: false
        freshEachEpisode: false
        maxReplaySteps: 100000
      steps: 1728
      seed: 0
      shards: 2
      envsPerShard: 4
      rolloutSteps: 8
      mode: sync
      policyLag: 0
      maxQueueBytes: 268435456
      modelDistribution: all
      inference: local
      waitForAllActors: false
      algorithm:
        ppo:
          gamma: 0.5
          initialLogStd: 0.0
          learningRate: 0.0003
          clipRange: 0.2
          epochs: 1
          minibatchSize: 64
          gaeLambda: 0.95
          entropyCoefficient: 0.0
          valueCoefficient: 0.5
          maxGradNorm: 0.5
      network:
        hidden:
        - 8
        activation: tanh
      normalize:
        observations: false
        rewards: false
      agents:
        policies: []
        share: true
      commander:
        name: naive
        imports: []
        config: {}
      checkpoint:
        everySeconds: 60.0
        keep: 3
      taskTimeoutSeconds: 600.0
      device: cpu
      threads: 1
    learner:
      env: []
      replicas: 1
    actor:
      env: []
      replicas: 1
    evaluator:
      env: []
      replicas: 0
    faultTolerance:
      enableRejoin: true
      minimalPeers: 1
      startupTimeoutSeconds: 1800.0
      timeoutForMinimalPeersSeconds: 300.0
      peerTimeoutSeconds: 10.0
      maxRejoinTimes: 5
      removeFailedContainers: false
      maxMessageBytes: 8589934592
      messageCache:
        enabled: true
        maxLength: 1024
    encryption: none
    suspend: false
    cleanPodPolicy: Running
  parameters:
    training.algorithm.ppo.learningRate:
      min: 1.0e-05
      max: 0.1
      log: true
      integer: false
    training.algorithm.ppo.epochs:
      values:
      - 1
      - 2
      - 4
      log: false
      integer: false
  strategy:
    pbt:
      population: 4
      everySteps: 576
      fraction: 0.25
      resampleProbability: 0.25
      perturbation: 0.2
  objective:
    metric: evalReturn
    goal: maximize
  seed: 0
  parallelism: 1
  suspend: false
