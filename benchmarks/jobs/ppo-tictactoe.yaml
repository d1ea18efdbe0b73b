# Both players share one policy. The entropy bonus keeps it meeting the bad moves of a random player.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: ppo-tictactoe
spec:
  training:
    env: {factory: "pettingzoo.classic.tictactoe.tictactoe:raw_env"}
    steps: 500000
    shards: 2
    envsPerShard: 32
    rolloutSteps: 32
    algorithm:
      ppo:
        learningRate: {start: 3e-3, end: 0}
        epochs: 4
        minibatchSize: 256
        entropyCoefficient: 0.3
    network: {hidden: [128, 128], activation: relu}
