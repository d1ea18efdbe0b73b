# Self-play against snapshots of earlier versions. It needs: pip install pettingzoo pygame-ce
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: league
spec:
  training:
    env: {factory: "pettingzoo.classic.tictactoe.tictactoe:raw_env"}
    steps: 60000
    shards: 2
    envsPerShard: 32
    rolloutSteps: 16
    agents:
      league: {everySteps: 5000, size: 8}
    algorithm:
      ppo: {learningRate: 3e-3, epochs: 4, minibatchSize: 256, entropyCoefficient: 0.1}
    network: {hidden: [128, 128], activation: relu}
    evaluation: {everySteps: 10000, episodes: 100, opponents: [random, past]}
