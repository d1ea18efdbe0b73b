# The entropy bonus keeps the snapshots playing bad moves too, so that the policy meets every line of play.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: league-tictactoe
spec:
  training:
    env: {factory: "pettingzoo.classic.tictactoe.tictactoe:raw_env"}
    steps: 600000
    shards: 2
    envsPerShard: 64
    rolloutSteps: 16
    agents:
      league: {everySteps: 50000, size: 4, selfPlay: 0.5}
    algorithm:
      ppo:
        learningRate: {start: 3e-3, end: 0}
        epochs: 4
        minibatchSize: 256
        entropyCoefficient: 0.3
    network: {hidden: [128, 128], activation: relu}
