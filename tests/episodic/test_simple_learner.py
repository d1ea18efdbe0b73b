"""The loop, its agents, and what it saves."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pytest

from examples.episodic.meeting import Meeting, walkers
from rollcast import (
    AgentManager,
    CodecError,
    LinearParameterScheduler,
    ModelFileError,
    Scheduler,
    SimpleActor,
    SimpleLearner,
)
from rollcast.storage.envelope import encode_file
from tests.episodic.fakes import BufferedAgent, ConstantAgent, EchoActor

FORMAT_1 = Path(__file__).with_name("format-1")


class HalvingExplorer:
    def __init__(self):
        self.epsilon = {"a": 1.0}

    def update(self, performance):
        self.epsilon = {"a": self.epsilon["a"] / 2}


def make_learner(agent, scheduler=None, **arguments):
    return SimpleLearner({"a": agent}, EchoActor(), scheduler, **{"seed": 0} | arguments)


def test_a_local_actor_learns():
    agents = AgentManager(walkers())
    schedule = LinearParameterScheduler(800, parameter_names=["epsilon"], start_values=0.2, end_values=0)
    learner = SimpleLearner(agents, SimpleActor(Meeting(), agents), schedule, seed=0)
    before = np.mean([learner.test()["ada"] for _ in range(50)])
    learner.learn()
    assert before < -15 < -6 < np.mean([learner.test()["ada"] for _ in range(50)])


def test_no_two_episodes_share_a_seed_even_if_none_is_given(tmp_path):
    seeds = []
    for episodes in (2, 4):
        agent = BufferedAgent()
        learner = SimpleLearner(trainable_agents={"a": agent}, actor=EchoActor(), checkpoint_dir=tmp_path)
        learner.train(episodes)
        seeds.append(learner.test()["seed"])
    assert [seed - agent.pool[0] for seed in agent.pool + seeds] == [0, 1, 3, 4, 2, 5]


def test_a_resumed_learner_keeps_its_schedule_its_history_and_its_agents_state(tmp_path):
    def begin():
        line = {"parameter_names": ["epsilon"], "start_values": 8, "end_values": 0}
        agent, schedule = BufferedAgent(), LinearParameterScheduler(9, lambda history: len(history) == 5, **line)
        return agent, schedule, make_learner(agent, schedule, checkpoint_dir=tmp_path)

    begin()[2].train(3)
    for _ in range(2):
        agent, schedule, learner = begin()
        learner.learn()
        assert (agent.model, agent.pool) == (5, [0, 1, 2, 3, 4])
        assert [one["epsilon"]["epsilon"] for one in schedule.performance_history] == [8, 7, 6, 5, 4]


def test_a_resumed_program_skips_its_warm_start_and_restores_its_explorer(tmp_path):
    make_learner(BufferedAgent(100)).dump_models(tmp_path)
    for calls in (1, 2):
        agents = AgentManager({"a": BufferedAgent()}, explorer=HalvingExplorer())
        learner = SimpleLearner(agents, EchoActor(), checkpoint_dir=tmp_path)
        learner.load_models(tmp_path)
        for _ in range(calls):
            learner.train(2)
    assert (agents["a"].model, agents.explorer.epsilon) == (104, {"a": 1 / 16})


def test_a_resumed_program_neither_plays_its_tests_again_nor_replaces_its_dumps(tmp_path):
    def program(folder, stages):
        learner, results = make_learner(BufferedAgent(), checkpoint_dir=folder), []
        for stage in range(stages):
            learner.train(2)
            results.append(learner.test())
            learner.dump_models(folder / str(stage))
        return results, [(folder / str(stage) / "models.safetensors").read_bytes() for stage in range(stages)]

    program(tmp_path / "resumed", 2)
    assert program(tmp_path / "resumed", 3) == program(tmp_path / "straight", 3)


def test_a_crash_costs_only_the_episodes_since_the_checkpoint(tmp_path):
    crashing = Scheduler(9, lambda history: len(history) == 5 and 1 / 0)
    with pytest.raises(ZeroDivisionError):
        make_learner(BufferedAgent(), crashing, checkpoint_dir=tmp_path, checkpoint_every=2).learn()
    assert make_learner(BufferedAgent(), checkpoint_dir=tmp_path).test()["models"] == {"a": 4}


def test_a_superseded_learner_cannot_write(tmp_path):
    old = make_learner(BufferedAgent(), checkpoint_dir=tmp_path)
    make_learner(BufferedAgent(), checkpoint_dir=tmp_path).train(1)
    with pytest.raises(ModelFileError, match="a later learner has taken over"):
        old.train(5)


def test_another_runs_checkpoint_is_refused(tmp_path):
    make_learner(BufferedAgent(), checkpoint_dir=tmp_path).train(1)
    with pytest.raises(ModelFileError, match="seed 0, not 1"):
        make_learner(BufferedAgent(), checkpoint_dir=tmp_path, seed=1)
    with pytest.raises(ModelFileError, match=r"agents \{'a'\}, not \{'b'\}"):
        SimpleLearner({"b": BufferedAgent()}, EchoActor(), seed=0, checkpoint_dir=tmp_path)


def test_a_shared_agent_is_trained_once_on_all_its_experience_and_a_fixed_one_never():
    class Shared(ConstantAgent):
        def train(self, experience):
            trained.append(experience)

    trained, shared = [], Shared()
    AgentManager({"a": shared, "b": shared, "c": ConstantAgent()}).train({name: {"who": [name]} for name in "abc"})
    assert trained == [{"who": ["a", "b"]}]


def test_a_manager_may_take_the_experience_in_train():
    class Manager(AgentManager):
        def train(self, experiences_by_agent):
            self["a"].model = experiences_by_agent["a"]["seed"]

    learner = SimpleLearner(Manager({"a": BufferedAgent()}), EchoActor(), Scheduler(2), seed=5)
    learner.learn()
    assert (learner.agent_manager["a"].model, learner.agent_manager["a"].pool) == ([6], [])


def test_exploration_parameters_reach_each_agent_in_its_own_way(caplog):
    class Deaf(ConstantAgent):
        train = None

        def choose_action(self, state, deterministic=False):
            return deterministic

    class Optional:
        def choose_action(self, state, *, epsilon=0.9):
            return epsilon

    agents = AgentManager({"a": BufferedAgent(), "b": Optional(), "c": Deaf()})
    agents.set_exploration_params({"a": {"epsilon": 0.5, "heat": 2}, "b": 0.1, "c": 0.2})
    with agents.greedy():
        assert agents["a"].params == [{"epsilon": 0.5, "heat": 2}, {"epsilon": 0, "heat": 2}]
    assert [agents.choose_action(name, None) for name in "bc"] == [0.1, False]
    assert "agent 'c' ignores epsilon" in caplog.text


def test_dumped_models_come_back_and_a_failed_dump_leaves_them(tmp_path):
    model, agent = {"big": np.arange(100_000.0), 3: ("text", None)}, BufferedAgent()
    make_learner(BufferedAgent(model)).dump_models(tmp_path / "new")
    with pytest.raises(CodecError, match=r"models.safetensors: it cannot hold a builtins.object$"):
        make_learner(BufferedAgent(object())).dump_models(tmp_path / "new")
    make_learner(agent).load_models(tmp_path / "new")
    np.testing.assert_equal(agent.model, model)
    assert agent.model["big"].flags.writeable
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["models.safetensors"]


def test_files_of_format_1_are_still_read(tmp_path):
    agent = BufferedAgent()
    make_learner(agent).load_models(FORMAT_1)
    np.testing.assert_equal(agent.model, {"weights": np.eye(2), "large": np.zeros(2**16, np.uint8), 1: ("x", 0.5)})
    shutil.copy(FORMAT_1 / "learner.safetensors", tmp_path)
    make_learner(agent, checkpoint_dir=tmp_path).train(3)
    assert (agent.model, agent.pool) == (3, [0, 1, 2])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ((FORMAT_1 / "models.safetensors").read_bytes()[:-1], "is damaged"),
        ((FORMAT_1 / "learner.safetensors").read_bytes(), "is a SimpleLearner checkpoint, not a set of models"),
        (encode_file("set of models", 2, None, {}), "format version 2.*upgrade"),
    ],
    ids=["cut short", "another kind", "newer"],
)
def test_an_unusable_file_names_its_cause(tmp_path, data, cause):
    (tmp_path / "models.safetensors").write_bytes(data)
    with pytest.raises(ModelFileError, match=cause):
        make_learner(BufferedAgent()).load_models(tmp_path)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: make_learner(BufferedAgent()).learn(), r"call train\(total_episodes\)"),
        (lambda: make_learner(BufferedAgent()).train(-1), "total_episodes should be"),
        (lambda: make_learner(BufferedAgent(), 10), "should be a Scheduler"),
        (lambda: SimpleLearner([BufferedAgent()], EchoActor()), "should be an AgentManager or a dict"),
        (lambda: SimpleLearner(actor=EchoActor()), "as agent_manager or as trainable_agents"),
        (lambda: SimpleLearner({"a": BufferedAgent()}), r"actor needs a method roll_out\(\)"),
    ],
)
def test_a_mistake_names_its_cause(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


def test_the_third_argument_may_be_the_logger(caplog):
    with caplog.at_level(logging.INFO):
        SimpleLearner({"a": BufferedAgent()}, EchoActor(), logging.getLogger("mine")).test()
    assert {record.name for record in caplog.records} == {"mine"}
