apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: impala-cartpole
spec:
  training:
    env: {id: CartPole-v1}
    steps: 1000000
    shards: 4
    envsPerShard: 8
    rolloutSteps: 32
    mode: async
    algorithm:
      impala: {}
    evaluation: {everySteps: 50000, episodes: 10}
  evaluator: {replicas: 1}
