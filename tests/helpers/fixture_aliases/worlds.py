"""The name under which the runs in tests/storage/format-2 import their environment."""

from tests.helpers.space_envs import RandomObservations

Noise = RandomObservations
