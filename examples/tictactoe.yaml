# Self-play in a turn-based PettingZoo game, with action masks. It needs: pip install pettingzoo pygame-ce
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: tictactoe
spec:
  training:
    env: {factory: "pettingzoo.classic.tictactoe.tictactoe:raw_env"}
    steps: 60000
    shards: 2
    envsPerShard: 32
    rolloutSteps: 16
    agents: {share: true}
    algorithm:
      ppo: {learningRate: 3e-3, epochs: 4, minibatchSize: 256, entropyCoefficient: 0.2}
    network: {hidden: [128, 128], activation: relu}
