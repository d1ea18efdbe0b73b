import json

import pytest

from rollcast.envs.factory import EnvConfig, make_env
from rollcast.envs.probe import describe_env
from rollcast.envs.spec import EnvSpec, group_agents
from rollcast.errors import UnfixableError

PARALLEL = EnvConfig(factory="tests.helpers.pettingzoo_envs:ScriptedParallelEnv")
TURN_BASED = EnvConfig(factory="tests.helpers.pettingzoo_envs:ScriptedAECEnv")


@pytest.mark.parametrize(
    ("policies", "share", "groups"),
    [
        ([], True, {"a": "abc"}),
        ([], False, {"a": "a", "b": "b", "c": "c"}),
        ([("x", ["c", "a"])], True, {"x": "ac", "b": "b"}),
        ([("x", ["b"]), ("rest", ["*"])], False, {"x": "b", "rest": "ac"}),
    ],
)
def test_agents_map_to_shared_or_separate_policies(policies, share, groups):
    assert {
        p.name: "".join(p.agents) for p in group_agents(describe_env(TURN_BASED), policies, share=share).groups
    } == groups


@pytest.mark.parametrize(
    ("env_config", "policies", "cause"),
    [
        (TURN_BASED, [("x", ["d"])], "'d' matches no agent; the environment has a, b, c"),
        (TURN_BASED, [("x", ["[ab]"])], "matches no agent"),
        (TURN_BASED, [("x", ["*"]), ("y", ["a"])], "earlier policies have taken all the agents of y"),
        (TURN_BASED, [("b", ["a"])], "two policies have the name b"),
        (PARALLEL, [("x", ["*"])], "0 and 1 cannot share the policy x"),
        (EnvConfig(id="CartPole-v1"), [("x", ["*"])], "is not a PettingZoo one"),
    ],
)
def test_a_mapping_that_cannot_work_is_refused(env_config, policies, cause):
    with pytest.raises(UnfixableError, match=cause):
        group_agents(describe_env(env_config), policies, share=True)


def test_a_policy_for_other_agents_is_refused():
    with pytest.raises(UnfixableError, match=r"is for the agents a, b, c, but .* now has player_1, player_2"):
        make_env(EnvConfig(factory="pettingzoo.classic.tictactoe.tictactoe:env"), describe_env(TURN_BASED))


@pytest.mark.parametrize("env_config", [PARALLEL, TURN_BASED, EnvConfig(id="Pendulum-v1")], ids=str)
def test_a_spec_is_stored_with_its_groups_under_the_key_parts(env_config):
    env_spec = group_agents(describe_env(env_config), [], share=True)
    document = json.loads(json.dumps(env_spec.to_document()))
    assert list(document) == ["kind", "parts"]
    assert [list(part) for part in document["parts"]] == [["name", "spaces", "agents"]] * len(env_spec.groups)
    assert EnvSpec.from_document(document) == env_spec


@pytest.mark.parametrize("document", [{"kind": "single", "groups": []}, {"kind": "other", "parts": []}, None])
def test_a_document_that_is_no_spec_is_refused(document):
    with pytest.raises(ValueError, match=r"parts|kind|Expected `object`"):
        EnvSpec.from_document(document)
