# MinAtar's Breakout from its 10x10x4 planes, with the default network for small images.
apiVersion: rollcast.dev/v1alpha1
kind: TrainingJob
metadata: {name: ppo-minatar}
spec:
  training:
    env:
      factory: minatar.gym:BaseEnv
      kwargs: {game: breakout, use_minimal_action_set: true}
      wrappers: [{name: TimeLimit, kwargs: {max_episode_steps: 1000}}]
      freshEachEpisode: true  # It keeps its last action through a reset.
    steps: 1000000
    shards: 2
    envsPerShard: 32
    rolloutSteps: 64
    algorithm:
      ppo: {learningRate: {start: 3e-3, end: 0}, epochs: 3, minibatchSize: 512, entropyCoefficient: 0.01}
    network: {hidden: [64], activation: relu}
    evaluation: {everySteps: 100000, episodes: 30}
