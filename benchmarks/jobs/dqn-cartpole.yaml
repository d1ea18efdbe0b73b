# The settings of the RL Baselines3 Zoo, but double and with three-step returns, which are our defaults.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: dqn-cartpole
spec:
  training:
    env: {id: CartPole-v1}
    steps: 50000
    shards: 2
    envsPerShard: 1
    rolloutSteps: 128
    algorithm:
      dqn:
        learningRate: 2.3e-3
        updatesPerStep: 0.5
        targetUpdateSteps: 10
        exploration: {start: 1, end: 0.04, fraction: 0.16}
    network: {hidden: [256, 256], activation: relu}
    evaluation: {everySteps: 2500, episodes: 10}
