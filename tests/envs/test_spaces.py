import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcast.envs import nesting
from rollcast.envs.factory import EnvConfig
from rollcast.envs.gymnasium_spaces import spaces_of
from rollcast.errors import UnfixableError
from rollcast.messaging.codec import Packer, unpack
from rollcast.policies.heads import stochastic_head
from tests.envs.shard_runner import ShardRunner
from tests.helpers.space_envs import IMAGE_SPACE, NESTED_SPACE

SHAPES = st.lists(st.integers(1, 3), max_size=2).map(tuple)
LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-3, 3)),
    st.builds(spaces.Box, st.just(1), st.just(5), SHAPES, st.sampled_from(["f2", "f4", "f8", "i1", "u2", "i8"])),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    st.lists(st.integers(1, 4), min_size=1, max_size=3).map(lambda n: spaces.MultiDiscrete(n, start=[-1] * len(n))),
)


def nested_spaces(inner):
    def keyed(parts):
        return spaces.Dict(list(zip(["z", 1, "a"], parts, strict=False)))

    kinds = st.sampled_from([keyed, spaces.Tuple, spaces.OneOf])
    return LEAVES | st.builds(lambda kind, parts: kind(parts), kinds, st.lists(inner, min_size=1, max_size=3))


ANY_SPACE = nested_spaces(nested_spaces(nested_spaces(LEAVES)))
QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def convert(observations=NESTED_SPACE, actions=NESTED_SPACE):
    env = gymnasium.Env()
    env.observation_space, env.action_space = observations, actions
    return spaces_of(env)


@QUICK
@given(ANY_SPACE)
def test_every_action_is_a_member_of_its_space(space):
    converted, generator = convert(actions=space).action, np.random.default_rng(0)
    outputs = generator.normal(0, 5, (8, converted.size + converted.continuous)).astype(np.float32)
    actions, log_probs = stochastic_head(converted).sample(outputs, 0, generator)
    assert log_probs.shape == (8,) and np.isfinite(log_probs).all()
    assert all(
        map(
            space.contains,
            [*converted.to_env_actions(actions), *converted.to_env_actions(stochastic_head(converted).mode(outputs))],
        )
    )


@QUICK
@given(ANY_SPACE)
def test_a_packed_observation_keeps_every_leaf_exactly(space):
    converted = convert(observations=space)
    space.seed(0)
    member = space.sample()
    packed = converted.pack(member)[None]
    leaves = [array[0] for array in converted.observation.split(packed)]
    again = dict(nesting.leaves_of(converted.observation.node, nesting.assembled(converted.observation.node, leaves)))
    np.testing.assert_equal(again, dict(nesting.leaves_of(converted.observation.node, member)))
    assert converted.flatten(np.stack([packed[0], converted.placeholder()])).shape == (2, converted.observation.size)


def test_choices_become_one_hot_and_images_stay_bytes():
    space = spaces.Dict(
        a=spaces.MultiDiscrete([2, 3], start=[5, -1]), b=spaces.Box(0, 9, (2,)), c=IMAGE_SPACE["colour"]
    )
    converted, image = convert(space), np.arange(360).astype(np.uint8).reshape(12, 10, 3)
    packed = converted.pack({"a": [6, -1], "b": [0.5, 7], "c": image})[None]
    assert packed.nbytes == 2 * 8 + 2 * 4 + 360
    assert converted.flatten(packed).tolist() == [[0, 1, 1, 0, 0, 0.5, 7]]
    assert [(a.dtype, a.tobytes()) for a in converted.images(packed)] == [(np.uint8, image.tobytes())]
    with pytest.raises(ValueError, match=r"\[ 7 -1\] is not in MultiDiscrete\(\[2, 3\]\)"):
        converted.flatten(converted.pack({"a": [7, -1], "b": [0, 0], "c": image})[None])


@pytest.mark.parametrize(
    ("shape", "dtype", "axis"),
    [
        ((210, 160, 3), np.uint8, 0),
        ((4, 84, 84), np.uint8, 1),
        ((4, 84, 84, 3), np.uint8, 1),
        ((84, 84), np.uint8, 0),
        ((10, 10, 10), bool, 0),
        ((3, 3, 2), np.uint8, None),
        ((128,), np.uint8, None),
        ((84, 84, 3), np.float32, None),
    ],
)
def test_what_counts_as_an_image(shape, dtype, axis):
    image = convert(spaces.Box(0, 1, shape, dtype)).observation.image
    assert (image and image.axis) == axis


def test_a_space_nested_deeper_than_a_message_may_be_can_still_be_sent():
    space = spaces.Discrete(2)
    for _ in range(120):
        space = spaces.Dict(inner=space)
    converted = convert(space, space)
    assert unpack(*Packer().pack(converted)) == converted
    assert space.contains(converted.action.to_env_actions(np.ones((1, 1), np.float32))[0])


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        (spaces.Text(5), r"the observation space Text\(1, 5.* is not supported"),
        (spaces.Dict(a=spaces.Tuple([spaces.Sequence(spaces.Discrete(2))])), r"space\['a'\]\[0\] Sequence\(.* is not"),
        (spaces.Graph(spaces.Discrete(2), None), r"Graph\(.* is not supported"),
        (spaces.Dict(), "it is empty"),
        (spaces.Box(0, 1, (0,)), "is not supported"),
        (spaces.Discrete(2**40), "above the limit of 16,777,216"),
    ],
)
def test_any_other_space_is_refused_by_name(space, cause):
    with pytest.raises(UnfixableError, match=cause):
        convert(space)


def test_an_observation_that_lacks_a_part_is_refused(monkeypatch):
    runner = ShardRunner(EnvConfig(factory="tests.helpers.space_envs:DictObservationBandit"))
    monkeypatch.setattr("tests.helpers.space_envs.DictObservationBandit.sample_context", lambda _: {"arrow": [0.5]})
    with pytest.raises(UnfixableError, match=r"not in Dict\(arrow: Box.*: found a dict without \['sign'\]"):
        runner.new_shard()


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-0.1, 0.3, (2, 3), np.float32),
        spaces.Box(-0.1, 0.3, (), np.float64),
        spaces.Box(-np.inf, np.inf, (2,), np.float32),
        spaces.Box(0, 5, (2,), np.uint8),
    ],
    ids=str,
)
def test_any_output_becomes_a_member_of_the_action_space(space):
    converted = convert(actions=space).action
    outputs = np.random.default_rng(0).normal(0, 100, (20, converted.size)).astype(np.float32)
    assert all(map(space.contains, converted.to_env_actions(outputs)))
