# Asynchronous IMPALA with remote inference: the actors get no model, and ask the learner at each step.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: impala
spec:
  training:
    env: {id: CartPole-v1}
    steps: 2000000
    shards: 4
    envsPerShard: 16
    rolloutSteps: 16
    mode: async
    inference: remote
    waitForAllActors: true
    algorithm:
      impala: {learningRate: 2e-3}
    normalize: {rewards: true}
    evaluation: {everySteps: 10000, episodes: 10, stopAtReturn: 475}
  actor: {replicas: 2}
  evaluator: {replicas: 1}
