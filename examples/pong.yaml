# It needs the extra `atari`. Each shard is one of ALE's batched simulators; without `batched`, eight single games.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata:
  name: pong
spec:
  training:
    env: {id: ALE/Pong-v5, atari: true, batched: true}
    steps: 10000000
    shards: 2
    envsPerShard: 4
    algorithm:
      ppo:
        learningRate: {start: 2.5e-4, end: 0}
        clipRange: 0.1
        epochs: 4
        minibatchSize: 256
        entropyCoefficient: 0.01
    network: {hidden: []}
