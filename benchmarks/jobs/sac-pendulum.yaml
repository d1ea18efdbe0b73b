# The settings of the RL Baselines3 Zoo, but in rounds of 50 steps.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: sac-pendulum
spec:
  training:
    env: {id: Pendulum-v1}
    steps: 20000
    shards: 2
    envsPerShard: 1
    rolloutSteps: 25
    algorithm:
      sac: {learningRate: 1e-3, learningStarts: 100}
    network: {hidden: [256, 256], activation: relu}
    evaluation: {everySteps: 1000, episodes: 20}
