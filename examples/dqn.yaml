# Double, dueling, three-step DQN with prioritized replay. It is sync, so every run ends with the same weights.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: dqn
spec:
  training:
    env: {id: CartPole-v1}
    steps: 200000
    shards: 2
    envsPerShard: 4
    rolloutSteps: 32
    algorithm:
      dqn:
        dueling: true
        prioritized: true
        importanceExponent: {start: 0.4, end: 1}
        batchSize: 128
        updatesPerStep: 0.125
        exploration: {start: 1, end: 0.05, fraction: 0.03}
    network: {activation: relu}
    rewardClip: {sign: true}
    evaluation: {everySteps: 2048, episodes: 5, stopAtReturn: 475}
