# The settings of the RL Baselines3 Zoo, but in rounds of 50 steps, and with layers of 256 units.
# SBX moves its target networks at every gradient step, and we at every second one, so this tau is its 0.005.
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
      td3: {learningRate: 1e-3, learningStarts: 10000, tau: 0.01}
    network: {hidden: [256, 256], activation: relu}
