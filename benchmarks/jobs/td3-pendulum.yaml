# It is like the job for SAC, with the discount factor that the RL Baselines3 Zoo gives TD3.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: td3-pendulum
spec:
  training:
    env: {id: Pendulum-v1}
    steps: 20000
    shards: 2
    envsPerShard: 1
    rolloutSteps: 25
    algorithm:
      td3: {learningRate: 1e-3, learningStarts: 1000, gamma: 0.98}
    network: {hidden: [256, 256], activation: relu}
    evaluation: {everySteps: 1000, episodes: 20}
