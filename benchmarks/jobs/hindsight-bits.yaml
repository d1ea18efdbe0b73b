apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: hindsight-bits
spec:
  training:
    env: {factory: "examples.hindsight.bits:BitFlipping", kwargs: {bits: 15}}
    steps: 100000
    shards: 2
    envsPerShard: 8
    rolloutSteps: 16
    algorithm:
      dqn:
        hindsight: {goals: 4, strategy: future}
        nStep: 1
        gamma: 0.9
        batchSize: 128
        updatesPerStep: 0.125
        exploration: {end: 0.1}
    network: {hidden: [256], activation: relu}
