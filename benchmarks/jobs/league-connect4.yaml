# A high entropy bonus, and a small league in which the first version is met often, keep the positions varied.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: league-connect4
spec:
  training:
    env: {factory: "pettingzoo.classic.connect_four.connect_four:raw_env"}
    steps: 1600000
    shards: 2
    envsPerShard: 128
    rolloutSteps: 16
    agents:
      league: {everySteps: 100000, size: 4, sampling: uniform}
    algorithm:
      ppo:
        learningRate: {start: 2e-3, end: 0}
        epochs: 4
        minibatchSize: 512
        gamma: 0.9
        gaeLambda: 0.8
        entropyCoefficient: {start: 0.12, end: 0}
    network: {hidden: [256, 128], activation: relu}
    checkpoint: {everySteps: 400000}
