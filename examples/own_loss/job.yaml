apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: predictive-ppo
spec:
  training:
    env: {id: CartPole-v1}
    steps: 30000
    seed: 1
    shards: 2
    envsPerShard: 16
    rolloutSteps: 16
    algorithm:
      ppo:
        name: auxiliary:PredictivePPO
        config: {weight: 0.5}
        learningRate: 2e-3
        epochs: 6
        minibatchSize: 256
        gamma: 0.98
        gaeLambda: 0.8
    network: {lstm: 16}
