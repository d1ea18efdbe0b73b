# MAPPO: each critic also gets the state of the whole environment. It needs: pip install pettingzoo
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: mappo
spec:
  training:
    env: {factory: "harbour:Harbour"}
    steps: 12000
    shards: 2
    envsPerShard: 8
    rolloutSteps: 32
    agents:
      critic: state
      policies:
        - {name: boats, agents: ["boat_*"]}
    algorithm:
      ppo: {learningRate: 3e-3, epochs: 4, minibatchSize: 128, gamma: 0.8}
