apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: job
spec:
  training:
    env:
      factory: tests.worlds:Noise
      kwargs:
        observations: cameras
        actions: everything
      wrappers:
      - name: TimeLimit
        kwargs:
          max_episode_steps: 9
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
    policyLag: 1
    maxQueueBytes: 268435456
    modelDistribution: all
    inference: local
    waitForAllActors: false
    algorithm:
      ppo:
        learningRate: 0.0003
        clipRange: 0.2
        epochs: 1
        minibatchSize: 64
        gamma: 0.99
        gaeLambda: 0.95
        entropyCoefficient: 0.0
        valueCoefficient: 0.5
        maxGradNorm: 0.5
        initialLogStd: 0.0
    network:
      hidden:
      - 3
      activation: tanh
      convolutions:
      - channels: 1
        kernel: 3
        stride: 3
      imageFeatures: 2
      lstm: 2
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
