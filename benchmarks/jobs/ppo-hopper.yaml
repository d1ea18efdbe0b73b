# Not the Zoo's settings, whose single environment and minibatches of 32 take several times as long.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: ppo-hopper
spec:
  training:
    env: {id: Hopper-v5}
    steps: 1000000
    shards: 1
    envsPerShard: 8
    rolloutSteps: 256
    algorithm:
      ppo:
        learningRate: {start: 6e-4, end: 0}
        epochs: 8
        minibatchSize: 256
        # At 0.995, many seeds settle for the 1,000 that standing still pays, in Stable-Baselines3 too.
        gamma: 0.99
        initialLogStd: -0.5
    normalize: {observations: true, rewards: true}
    evaluation: {everySteps: 50000, episodes: 5}
  actor: {replicas: 1}
