# The settings of the RL Baselines3 Zoo.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: ppo-lunarlander
spec:
  training:
    env: {id: LunarLander-v3}
    steps: 1000000
    shards: 2
    envsPerShard: 8
    rolloutSteps: 1024
    algorithm:
      ppo: {epochs: 4, gamma: 0.999, gaeLambda: 0.98, entropyCoefficient: 0.01}
    evaluation: {everySteps: 50000, episodes: 20}
