import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcast.algorithms.drawing import best_actions, draw
from rollcast.envs import nesting
from rollcast.envs.factory import EnvConfig, make_env
from rollcast.envs.gymnasium_spaces import spaces_of
from rollcast.envs.infos import MAX_NAMES, note_episode
from rollcast.errors import UnfixableError
from rollcast.messaging.codec import Packer, unpack
from tests.envs.bench import Bench
from tests.helpers.space_envs import IMAGE_SPACE, NESTED_SPACE

SHAPES = st.lists(st.integers(1, 3), max_size=2).map(tuple)
LEAVES = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-3, 3)),
    st.builds(spaces.Box, st.just(1), st.just(5), SHAPES, st.sampled_from(["f2", "f4", "f8", "i1", "u2", "i8"])),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
    st.lists(st.integers(1, 4), min_size=1, max_size=3).map(lambda n: spaces.MultiDiscrete(n, start=[-1] * len(n))),
)


def nests(inner):
    def keyed(parts):
        return spaces.Dict(list(zip(["z", 1, "a"], parts, strict=False)))

    kinds = st.sampled_from([keyed, spaces.Tuple, spaces.OneOf])
    return LEAVES | st.builds(lambda kind, parts: kind(parts), kinds, st.lists(inner, min_size=1, max_size=3))


ANY_SPACE = nests(nests(nests(LEAVES)))
QUICK = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def described(observations=NESTED_SPACE, actions=NESTED_SPACE):
    env = gymnasium.Env()
    env.observation_space, env.action_space = observations, actions
    return spaces_of(env)


@QUICK
@given(ANY_SPACE)
def test_every_action_is_a_member_of_its_space(space):
    ours, generator = described(actions=space).action, np.random.default_rng(0)
    outputs = generator.normal(0, 5, (8, ours.size + ours.continuous)).astype(np.float32)
    actions, log_probs = draw("ppo", ours, outputs, 0, generator)
    assert log_probs.shape == (8,) and np.isfinite(log_probs).all()
    assert all(
        map(space.contains, [*ours.to_env_actions(actions), *ours.to_env_actions(best_actions("ppo", ours, outputs))])
    )


@QUICK
@given(ANY_SPACE)
def test_a_record_keeps_every_leaf_exactly(space):
    ours = described(observations=space)
    space.seed(0)
    member = space.sample()
    records = ours.pack(member)[None]
    leaves = [array[0] for array in ours.observation.split(records)]
    again = dict(nesting.leaves_of(ours.observation.node, nesting.assembled(ours.observation.node, leaves)))
    np.testing.assert_equal(again, dict(nesting.leaves_of(ours.observation.node, member)))
    assert ours.flatten(np.stack([records[0], ours.placeholder()])).shape == (2, ours.observation.size)


def test_choices_become_one_hot_and_images_stay_bytes():
    space = spaces.Dict(
        a=spaces.MultiDiscrete([2, 3], start=[5, -1]), b=spaces.Box(0, 9, (2,)), c=IMAGE_SPACE["colour"]
    )
    ours, image = described(space), np.arange(360).astype(np.uint8).reshape(12, 10, 3)
    records = ours.pack({"a": [6, -1], "b": [0.5, 7], "c": image})[None]
    assert records.nbytes == 2 * 8 + 2 * 4 + 360
    assert ours.flatten(records).tolist() == [[0, 1, 1, 0, 0, 0.5, 7]]
    assert [(a.dtype, a.tobytes()) for a in ours.images(records)] == [(np.uint8, image.tobytes())]
    with pytest.raises(ValueError, match=r"\[ 7 -1\] is not in MultiDiscrete\(\[2, 3\]\)"):
        ours.flatten(ours.pack({"a": [7, -1], "b": [0, 0], "c": image})[None])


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
    image = described(spaces.Box(0, 1, shape, dtype)).observation.image
    assert (image and image.axis) == axis


def test_a_space_nested_deeper_than_a_message_may_be_still_travels():
    space = spaces.Discrete(2)
    for _ in range(120):
        space = spaces.Dict(inner=space)
    ours = described(space, space)
    assert unpack(*Packer().pack(ours)) == ours
    assert space.contains(ours.action.to_env_actions(np.ones((1, 1), np.float32))[0])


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
        described(space)


def test_an_observation_that_lacks_a_part_is_refused(monkeypatch):
    bench = Bench(EnvConfig(factory="tests.helpers.space_envs:DictObservationBandit"))
    monkeypatch.setattr("tests.helpers.space_envs.DictObservationBandit.sample_context", lambda _: {"arrow": [0.5]})
    with pytest.raises(UnfixableError, match=r"not in Dict\(arrow: Box.*: found a dict without \['sign'\]"):
        bench.shard()


def test_wrappers_go_on_in_order_with_their_arguments():
    wrappers = [
        {"name": "TimeLimit", "kwargs": {"max_episode_steps": 1}},
        {"name": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": 3}},
        {"name": "FlattenObservation", "kwargs": {}},
    ]
    env = make_env(EnvConfig(id="CartPole-v1", wrappers=wrappers))
    assert (env.reset(seed=0)[0].shape, env.step(0)[3]) == ((12,), True)
    with pytest.raises(UnfixableError, match=r"gymnasium\.wrappers has no TimeLimt"):
        make_env(EnvConfig(id="CartPole-v1", wrappers=[{"name": "TimeLimt", "kwargs": {}}]))


def test_only_the_numbers_of_an_info_count_and_only_so_many():
    infos = {}
    odd = {"text": "1", "nan": np.nan, "huge": 10**400, "list": [1], "array": np.ones(2), "_hidden": 1, "a\nb": 1}
    note_episode(infos, {"won": True, "goal": {"distance": np.float32(0.5)}, 7: np.ones(1), **odd})
    assert infos == {"won": [1], "goal/distance": [0.5], "7": [1]}
    note_episode(infos, {"won": False, **dict.fromkeys(range(100, 999), 1)})
    assert (len(infos), infos["won"]) == (MAX_NAMES, [1, 0])
