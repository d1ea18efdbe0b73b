"""Gymnasium and PettingZoo environments, in a form that lets them move from one actor to another.

`spaces` and `spec` describe an environment as plain data, and `factory` builds it. An adapter (see `replayable`) steps
it through seeded episodes. `shards` step several environments to collect a `trajectory.Rollout`, and `shard_state`
holds what another actor needs to take a shard over. `episodes` runs whole episodes, for evaluation.

In array shapes, T counts time steps, B the entries of a batch and N the environments of a shard. `obs` stands for
`Spaces.packed_shape`, and `act` for the shape of one action: nothing in a Discrete space, and otherwise `Space.width`.
"""
