# The settings of the RL Baselines3 Zoo.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: ppo-acrobot
spec:
  training:
    env: {id: Acrobot-v1}
    steps: 1000000
    shards: 2
    envsPerShard: 8
    rolloutSteps: 256
    algorithm:
      ppo: {epochs: 4, gaeLambda: 0.94}
    normalize: {observations: true, rewards: true}
    evaluation: {everySteps: 50000, episodes: 20}
