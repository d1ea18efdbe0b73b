apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: ddpg
spec:
  training:
    env: {id: Pendulum-v1}
    steps: 12000
    seed: 1
    shards: 2
    envsPerShard: 2
    rolloutSteps: 25
    algorithm:
      custom:
        name: ddpg:DDPG
        config: {rate: 3e-3, tau: 0.02}
        gamma: 0.97
        head: deterministic
        explorationNoise: 0.2
        replay: {batchSize: 128, learningStarts: 1000, updatesPerStep: 0.25, nStep: 3}
    network: {activation: relu}
