apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: td3
spec:
  training:
    env: {id: Pendulum-v1}
    steps: 20000
    seed: 1
    shards: 2
    envsPerShard: 1
    rolloutSteps: 25
    algorithm:
      td3: {learningRate: 2e-3, gamma: 0.98, batchSize: 128}
    network: {hidden: [128, 128], activation: relu}
    evaluation: {everySteps: 1000, stopAtReturn: -170}
