import pytest

from rollcast.envs.factory import EnvConfig, make_env
from rollcast.envs.probe import describe_env
from rollcast.errors import UnfixableError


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


@pytest.mark.parametrize(
    ("env_config", "cause"),
    [
        (EnvConfig(id="Nope-v0"), "`Nope` doesn't exist"),
        (EnvConfig(id="no_module:Nope-v0"), "No module named 'no_module'"),
        (EnvConfig(factory="tests.helpers.toy_envs:nope"), "tests.helpers.toy_envs has no nope"),
        (EnvConfig(factory="builtins:dict"), "should return one Gymnasium or PettingZoo environment; it returned dict"),
        (EnvConfig(factory="gymnasium:make_vec", kwargs={"id": "CartPole-v1"}), "it returned CartPoleVectorEnv"),
        (
            EnvConfig(factory="tests.helpers.toy_envs:text_observations"),
            r"the observation space\['words'\] Text.* is not supported",
        ),
    ],
)
def test_an_environment_that_cannot_work_is_refused_by_name(env_config, cause):
    with pytest.raises(UnfixableError, match=cause):
        describe_env(env_config)


def test_an_environment_whose_spaces_have_changed_is_refused():
    with pytest.raises(
        UnfixableError, match=r"is for observations in Box\(\(4,\).* now has observations in Box\(\(6,\)"
    ):
        make_env(EnvConfig(id="Acrobot-v1"), describe_env(EnvConfig(id="CartPole-v1")))


def test_a_factory_that_gives_no_vector_env_is_refused():
    with pytest.raises(UnfixableError, match="should return a VectorEnv; it returned dict"):
        describe_env(EnvConfig(factory="builtins:dict", batched=True))


def test_atari_has_the_same_spaces_singly_and_in_batches():
    single, batched = (describe_env(EnvConfig(id="ALE/Pong-v5", atari=True, batched=flag)) for flag in (False, True))
    space = single.groups[0].spaces.observation
    assert (single, space.shape, space.dtype, space.image.axis) == (batched, (4, 84, 84), "uint8", 1)
