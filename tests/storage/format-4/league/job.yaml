apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: job
spec:
  training:
    env:
      factory: pettingzoo.classic.tictactoe.tictactoe:raw_env
      kwargs: {}
      wrappers: []
      atari: false
      batched: false
      freshEachEpisode: false
      maxReplaySteps: 100000
    steps: 64
    seed: 0
    shards: 1
    envsPerShard: 2
    rolloutSteps: 8
    mode: sync
    policyLag: 0
    maxQueueBytes: 268435456
    modelDistribution: all
    inference: local
    waitForAllActors: false
    algorithm:
      ppo:
        gamma: 0.99
        initialLogStd: 0.0
        learningRate: 0.0003
        clipRange: 0.2
        epochs: 1
        minibatchSize: 64
        gaeLambda: 0.95
        entropyCoefficient: 0.0
        valueCoefficient: 0.5
        maxGradNorm: 0.5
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
      league:
        everySteps: 16
        size: 2
        sampling: prioritized
        selfPlay: 0.2
    commander:
      name: naive
      imports: []
      config: {}
    evaluation:
      everySteps: 32
      episodes: 2
      maxEpisodeSteps: 100000
      opponents:
      - past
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
