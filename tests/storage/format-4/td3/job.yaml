apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: job
spec:
  training:
    env:
      id: Pendulum-v1
      kwargs: {}
      wrappers: []
      atari: false
      batched: false
      freshEachEpisode: false
      maxReplaySteps: 100000
    steps: 32
    seed: 0
    shards: 1
    envsPerShard: 2
    rolloutSteps: 4
    mode: sync
    policyLag: 0
    maxQueueBytes: 268435456
    modelDistribution: all
    inference: local
    waitForAllActors: false
    algorithm:
      td3:
        gamma: 0.99
        batchSize: 4
        bufferSize: 64
        learningStarts: 0
        updatesPerStep: 1.0
        learningRate: 0.0003
        tau: 0.005
        policyDelay: 2
        explorationNoise: 0.1
        targetNoise: 0.2
        targetNoiseClip: 0.5
    network:
      hidden:
      - 4
      activation: elu
      layerNorm: true
    normalize:
      observations: false
      rewards: false
    agents:
      policies: []
      share: true
    commander:
      name: naive
      imports: []
      config: {}
    checkpoint:
      everySeconds: 1.0e-09
      keep: 2
    taskTimeoutSeconds: 600.0
    device: cpu
    threads: 1
  learner:
    env: []
    replicas: 1
  actor:
    env: []
    replicas: 2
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
