# Without `lstm`, the return stays at 0: try --set spec.training.network.lstm=null
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: memory
spec:
  training:
    env: {factory: "cue:Cue"}
    steps: 15000
    seed: 1
    shards: 2
    envsPerShard: 8
    rolloutSteps: 32
    algorithm:
      ppo: {learningRate: 3e-3, epochs: 4, minibatchSize: 128}
    network: {lstm: 32, hidden: [32]}
