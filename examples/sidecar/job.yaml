# On your own machine, start `python simulator.py` first. For a cluster, build the Dockerfile and name that image twice.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: mooring
spec:
  image: example.org/team/mooring:1
  training:
    env: {factory: "mooring:Mooring"}
    steps: 10240
    shards: 2
    envsPerShard: 4
    rolloutSteps: 32
    algorithm:
      ppo: {learningRate: 3e-3, epochs: 4, gamma: 0.9}
    evaluation: {everySteps: 5000, episodes: 4, maxEpisodeSteps: 100}
  actor:
    replicas: 2
    template:
      spec:
        initContainers:
          - name: simulator
            image: example.org/team/mooring:1
            command: [python, simulator.py]
            restartPolicy: Always    # This makes it a native sidecar, which the kubelet starts again if it dies.
