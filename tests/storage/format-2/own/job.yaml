apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: job
spec:
  training:
    env:
      id: CartPole-v1
      kwargs: {}
      wrappers: []
      atari: false
      batched: true
      freshEachEpisode: false
      maxReplaySteps: 100000
    steps: 32
    seed: 0
    shards: 2
    envsPerShard: 1
    rolloutSteps: 4
    mode: sync
    policyLag: 1
    maxQueueBytes: 268435456
    modelDistribution: all
    inference: local
    waitForAllActors: false
    algorithm:
      custom:
        name: tests.inventions:Hoarder
        config: {}
        gamma: 0.99
        initialLogStd: 0.0
    network:
      hidden: []
      activation: tanh
      custom:
        name: tests.inventions:Awkward
        kwargs:
          width: 2
    normalize:
      observations: true
      rewards: true
    agents:
      policies: []
      share: true
    commander:
      name: naive
      imports: []
      config: {}
    evaluation:
      everySteps: 8
      episodes: 1
      maxEpisodeSteps: 10
    checkpoint:
      everySeconds: 1.0e-06
      keep: 9
    taskTimeoutSeconds: 600.0
    threads: 1
  learner:
    env: []
    replicas: 1
  actor:
    env: []
    replicas: 1
  evaluator:
    env: []
    replicas: 0
  faultTolerance:
    enableRejoin: true
    minimalPeers: 1
    startupTimeoutSeconds: 1800.0
    timeoutForMinimalPeersSeconds: 300.0
    peerTimeoutSeconds: 10.0
    maxRejoinTimes: 5
    removeFailedContainers: false
    maxMessageBytes: 8589934592
    messageCache:
      enabled: true
      maxLength: 1024
  encryption: none
  suspend: false
  cleanPodPolicy: Running
