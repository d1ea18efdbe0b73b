# The settings of the RL Baselines3 Zoo, but in rounds of 50 steps, and with layers of 256 units.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: td3-halfcheetah
spec:
  training:
    env: {id: HalfCheetah-v5}
    steps: 100000
    shards: 2
    envsPerShard: 1
    rolloutSteps: 25
    algorithm:
      td3: {learningRate: 1e-3, learningStarts: 10000}
    network: {hidden: [256, 256], activation: relu}
