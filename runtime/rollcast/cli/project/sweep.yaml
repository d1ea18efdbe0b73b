# Three learning rates, each with three seeds: rollcast run sweep.yaml --out runs/rates
apiVersion: rollcast.dev/v1alpha1
kind: TrainingSweep
metadata:
  name: rates
spec:
  job:                                  # the spec of a TrainingJob
    training:
      env:
        factory: environment:Landing
        kwargs: {wind: 0.02}
        wrappers:
          - {name: TimeLimit, kwargs: {max_episode_steps: 50}}
      steps: 30000
      rolloutSteps: 64
      algorithm:
        ppo: {epochs: 5, minibatchSize: 128, gamma: 0.95}
      normalize: {observations: true}
      evaluation: {everySteps: 5000, episodes: 20}
    actor: {replicas: 1}
  parameters:
    training.algorithm.ppo.learningRate: {values: [1e-4, 1e-3, 1e-2]}
  seeds: [1, 2, 3]
  strategy: {grid: {}}
  parallelism: 2
