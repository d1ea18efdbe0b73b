apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: cartpole
spec:
  training:
    env:
      id: CartPole-v1
    steps: 100000
    seed: 1
    shards: 4
    envsPerShard: 2
    rolloutSteps: 32
    mode: sync
    policyLag: 0
    algorithm:
      ppo:
        learningRate: {start: 1e-3, end: 0}
        clipRange: {start: 0.2, end: 0}
        epochs: 20
        minibatchSize: 256
        gamma: 0.98
        gaeLambda: 0.8
        entropyCoefficient: 0
    network: {hidden: [64, 64], activation: tanh}
    normalize: {observations: false, rewards: false}
    evaluation: {everySteps: 20000, episodes: 10}
    checkpoint: {everySeconds: 60, keep: 3}
    taskTimeoutSeconds: 600
  learner: {replicas: 1}
  actor: {replicas: 2}
  faultTolerance:
    enableRejoin: true
    minimalPeers: 1
    startupTimeoutSeconds: 1800
    timeoutForMinimalPeersSeconds: 300
    maxRejoinTimes: 5
    removeFailedContainers: false
    messageCache: {enabled: true, maxLength: 1024}
