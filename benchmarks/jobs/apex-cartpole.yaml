apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: apex-cartpole
spec:
  training:
    env: {id: CartPole-v1}
    steps: 300000
    shards: 4
    envsPerShard: 4
    rolloutSteps: 16
    mode: async
    algorithm:
      dqn: {dueling: true, prioritized: true, exploration: {perShard: true}, batchSize: 128, updatesPerStep: 0.0625}
    network: {activation: relu}
    evaluation: {everySteps: 10000, episodes: 10}
  evaluator: {replicas: 1}
