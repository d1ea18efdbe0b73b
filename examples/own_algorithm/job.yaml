apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: awr
spec:
  training:
    env: {id: CartPole-v1}
    steps: 60000
    seed: 1
    rolloutSteps: 64
    algorithm:
      custom:
        name: awr:AWR
        config: {rate: 2e-3}
        gamma: 0.98
