apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: job
spec:
  training:
    env:
      factory: tests.storage.format_3_code:ScrollingScreen
      kwargs: {}
      wrappers: []
      atari: false
      batched: false
      freshEachEpisode: false
      maxReplaySteps: 100000
    steps: 32
    seed: 0
    shards: 2
    envsPerShard: 1
    rolloutSteps: 4
    mode: sync
    policyLag: 0
    maxQueueBytes: 268435456
    modelDistribution: all
    inference: local
    waitForAllActors: false
    algorithm:
      dqn:
        gamma: 0.99
        learningRate: 0.001
        batchSize: 4
        bufferSize: 100000
        learningStarts: 8
        updatesPerStep: 0.25
        targetUpdateSteps: 500
        exploration:
          start: 1.0
          end: 0.05
          fraction: 0.1
          perShard: false
        double: true
        dueling: false
        nStep: 3
        prioritized: false
        priorityExponent: 0.6
        importanceExponent: 0.4
        maxGradNorm: 10.0
    network:
      hidden: []
      activation: tanh
      convolutions:
      - channels: 1
        kernel: 8
        stride: 8
      imageFeatures: 4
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
    evaluation:
      everySteps: 16
      episodes: 1
      maxEpisodeSteps: 100000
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
