# Soft actor-critic, for continuous actions.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: sac
spec:
  training:
    env: {id: Pendulum-v1}
    steps: 100000
    shards: 2
    envsPerShard: 4
    rolloutSteps: 25
    algorithm:
      sac: {learningRate: 3e-3, batchSize: 128, gamma: 0.98, tau: 0.02, updatesPerStep: 0.25}
    network: {activation: relu}
    evaluation: {everySteps: 1000, episodes: 10, stopAtReturn: -220}
