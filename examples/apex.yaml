# Ape-X: asynchronous DQN, in which each shard explores at a constant rate of its own.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: apex
spec:
  training:
    env: {id: CartPole-v1}
    steps: 1000000
    shards: 4
    envsPerShard: 4
    rolloutSteps: 16
    mode: async
    algorithm:
      dqn:
        dueling: true
        prioritized: true
        exploration: {perShard: true}
        batchSize: 128
        updatesPerStep: 0.0625
    network: {activation: relu}
    evaluation: {everySeconds: 1, episodes: 10, stopAtReturn: 475}
  actor: {replicas: 2}
  evaluator: {replicas: 1}
