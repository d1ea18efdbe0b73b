# The job of ppo-spread, with a critic that also gets the state.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: mappo-spread
spec:
  training:
    env: {factory: "mpe2.simple_spread_v4:parallel_env"}
    steps: 1000000
    shards: 2
    envsPerShard: 16
    rolloutSteps: 50
    agents: {critic: state}
    algorithm:
      ppo:
        learningRate: {start: 1e-3, end: 0}
        epochs: 6
        minibatchSize: 600
        gamma: 0.95
        entropyCoefficient: 0.01
    normalize: {observations: true, rewards: true}
    evaluation: {everySteps: 100000, episodes: 100}
