import numpy as np
import pytest

from rollcast.envs.shard_state import OpenEpisode, pack_shard_states, unpack_shard_states
from tests.envs.shard_runner import as_bytes


@pytest.mark.parametrize("recurrent", [False, True])
def test_shard_states_come_back_from_a_checkpoints_arrays_unchanged(recurrent):
    def episode(number, actions, env_kwargs=""):
        recurrent_state = np.full(4, number, np.float32) if recurrent else None
        return OpenEpisode(number, actions, 2**64 - number, env_kwargs, recurrent_state)

    too_long, just_begun = episode(2, None), episode(3, np.arange(0), '{"length": 2}')
    states = [[episode(1, np.arange(3)), too_long], [], [just_begun, episode(4, np.arange(5, 7))]]
    arrays, env_kwargs = pack_shard_states(states)
    assert env_kwargs == ["", '{"length": 2}']
    assert as_bytes(unpack_shard_states(arrays, env_kwargs)) == as_bytes(states)
