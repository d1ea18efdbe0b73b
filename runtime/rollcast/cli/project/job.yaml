# yaml-language-server: $schema=job.schema.json
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: "@NAME@"
spec:
  training:
    env:
      factory: environment:Landing
      kwargs: {wind: 0.02}
      wrappers:
        - {name: TimeLimit, kwargs: {max_episode_steps: 50}}
    steps: 30000
    seed: 1
    rolloutSteps: 64
    algorithm:
      ppo: {learningRate: 1e-3, epochs: 5, minibatchSize: 128, gamma: 0.95}
    normalize: {observations: true}
    evaluation: {everySteps: 5000, episodes: 20}
  actor: {replicas: 2}
