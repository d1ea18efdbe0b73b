# The settings of the RL Baselines3 Zoo, but in rounds of 50 steps.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: sac-halfcheetah
spec:
  training:
    env: {id: HalfCheetah-v5}
    steps: 100000
    shards: 2
    envsPerShard: 1
    rolloutSteps: 25
    algorithm:
      sac: {learningRate: 3e-4, learningStarts: 10000}
    network: {hidden: [256, 256], activation: relu}
