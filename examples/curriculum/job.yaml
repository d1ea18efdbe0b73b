# A commander of your own: the corridor grows as the return rises. Evaluations use the job's kwargs.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: curriculum
spec:
  training:
    env: {factory: "corridor:Corridor", kwargs: {length: 16}}
    steps: 16000
    shards: 2
    envsPerShard: 4
    rolloutSteps: 32
    commander:
      name: curriculum:Curriculum
      config: {lengths: [2, 4, 6, 8, 10, 12, 14, 16]}
    algorithm:
      ppo: {learningRate: 3e-3, epochs: 4, minibatchSize: 128}
    evaluation: {everySteps: 4000, episodes: 1}
