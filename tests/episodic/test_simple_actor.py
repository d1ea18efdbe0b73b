"""SimpleActor with each kind of environment."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec

from examples.episodic.meeting import Meeting, walkers
from rollcast import AgentManagerMode, RolloutMode, SimpleActor, SimpleAgentManager
from tests.episodic.fakes import BufferedAgent, ConstantAgent

TRAIN, TEST = RolloutMode.TRAIN, RolloutMode.TEST


class ParallelToyEnv(ParallelEnv):
    """Agent a ends after one step, and b is cut off after three. Both see one array, which is overwritten."""

    possible_agents, metadata, render_mode = ("a", "b"), {}, None

    def reset(self, seed=None, options=None):
        self.agents, self.clock = ["a", "b"], np.zeros(1)
        return dict.fromkeys(self.agents, self.clock), {name: {} for name in self.agents}

    def step(self, actions):
        self.clock += 1
        self.agents = ["b"] if self.clock < 3 else []
        seen, infos = dict.fromkeys(actions, self.clock), {name: {} for name in actions}
        return seen, actions, {n: n == "a" for n in actions}, dict.fromkeys(actions, self.clock[0] == 3), infos


class Nim(AECEnv):
    """Whoever takes the last of three sticks wins."""

    possible_agents = ("a", "b")

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.sticks = ["a", "b"], "a", 3
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations, self.infos = (
            dict.fromkeys(self.agents, value) for value in (0, 0, False, False, None)
        )

    def observe(self, agent):
        return self.sticks

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.sticks -= action
        self.agent_selection = "b" if mover == "a" else "a"
        if not self.sticks:
            self.rewards, self.terminations = {mover: 1, self.agent_selection: -1}, dict.fromkeys(self.agents, True)
            self._accumulate_rewards()


class EventDrivenEnv:
    """MARO's interface. Two ships ask for a decision in turn."""

    snapshot_list = "snapshots"

    def __init__(self):
        self.metrics = {}

    def set_seed(self, seed):
        self.seed = seed

    def reset(self):
        self.metrics.update(loaded=0, seed=self.seed)
        self.ships = [0, 1, 0]

    def step(self, action):
        self.metrics["loaded"] += action or 0
        event = self.ships.pop() if self.ships else None
        return dict(self.metrics), event, event is None


def test_a_gymnasium_episode_is_what_the_environment_gives_for_that_seed():
    performance, experience = SimpleActor(gymnasium.make("CartPole-v1"), {"cart": ConstantAgent(1)}).roll_out(
        TRAIN, seed=3
    )
    env, columns = gymnasium.make("CartPole-v1"), experience["cart"]
    states = [env.reset(seed=3)[0]] + [env.step(1)[0] for _ in columns["action"]]
    np.testing.assert_array_equal([columns["state"], columns["next_state"]], [states[:-1], states[1:]])
    assert performance == {"cart": len(states) - 1}
    assert columns["terminated"] == [False] * (len(states) - 2) + [True]


@pytest.mark.parametrize("wrap", [lambda env: env, parallel_to_aec], ids=["parallel", "as turns"])
def test_pettingzoo_agents_may_end_at_different_times(wrap):
    performance, experience = SimpleActor(
        wrap(ParallelToyEnv()), {"a": ConstantAgent(5), "b": ConstantAgent(2)}
    ).roll_out(TRAIN)
    a, b = experience["a"], experience["b"]
    assert performance == {"a": 5, "b": 6}
    assert (a["reward"], a["terminated"], a["truncated"]) == ([5], [True], [False])
    assert (b["state"], b["next_state"], b["truncated"]) == ([0, 1, 2], [1, 2, 3], [False, False, True])


def test_in_turns_the_loser_gets_the_reward_that_follows_the_winners_move():
    performance, experience = SimpleActor(Nim(), {"a": ConstantAgent(1), "b": ConstantAgent(1)}).roll_out(TRAIN)
    assert performance == {"a": 1, "b": -1}
    assert (experience["a"]["next_state"], experience["a"]["reward"]) == ([1, 0], [0, 1])
    assert [column[0] for column in experience["b"].values()] == [2, 1, -1, 0, True, False]


def test_a_maro_environment_plays_through_shapers():
    agents = SimpleAgentManager(
        "ships",
        AgentManagerMode.INFERENCE,
        {"0": BufferedAgent(), "1": BufferedAgent()},
        state_shaper=lambda event, snapshots: (str(event), snapshots),
        action_shaper=lambda action, event, snapshots: action * 10,
        experience_shaper=lambda trajectory, _: (trajectory.get_by_key("agent_id"), trajectory[0]["metrics"]["loaded"]),
    )
    actor = SimpleActor(env=EventDrivenEnv(), agent_manager=agents)
    assert [actor.roll_out(TEST, seed=1), actor.roll_out(TRAIN, seed=2)] == [
        ({"loaded": 30, "seed": 1}, None),
        ({"loaded": 30, "seed": 2}, (["0", "1", "0"], 10)),
    ]


def test_only_training_explores_unless_asked_and_only_training_has_experience():
    b = ConstantAgent(1)
    actor = SimpleActor(Nim(), {"a": ConstantAgent(1), "b": b})
    calls = [(TRAIN, {"epsilon": 0.5}), (TEST, None), (TRAIN, None), (RolloutMode.VALIDATION, {"b": 0.1})]
    assert [actor.roll_out(mode, None, epsilon)[1] is None for mode, epsilon in calls] == [False, True, False, True]
    assert b.epsilons == [0.5, 0, 0.5, 0.1]
    assert actor.roll_out(RolloutMode.EXIT) == (None, None)


def test_a_seed_fixes_the_episode_and_the_agents_explore_apart():
    actor = SimpleActor(Meeting(), walkers())
    first, other, again = (actor.roll_out(TRAIN, None, {"epsilon": 1}, seed)[1] for seed in (1, 2, 1))
    assert first == again != other
    assert first["ada"]["action"] != first["bo"]["action"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"mode": {"a": 1}}, "mode should be a RolloutMode"),
        ({"seed": -1}, "seed should be a whole number"),
        ({"models": {"c": 1}}, r"no agent 'c'; the agents are \['a', 'b'\]"),
        ({"models": {"a": 1}}, r"agent 'a' needs a method load_model\(\)"),
        ({"epsilon_dict": 0.1}, "should be a dict"),
        ({"epsilon_dict": {"c": 0.1}}, r"\['c'\] are no agent ids"),
        ({"epsilon_dict": {"a": float("nan")}}, "'a''s epsilon should be a number"),
    ],
)
def test_a_bad_request_names_its_cause(arguments, cause):
    with pytest.raises((TypeError, ValueError, KeyError), match=cause):
        SimpleActor(Nim(), {"a": ConstantAgent(1), "b": ConstantAgent(1)}).roll_out(**{"mode": TRAIN} | arguments)


def test_an_environment_that_does_not_suit_the_agents_is_named():
    class OldGym(gymnasium.Env):
        def reset(self, seed=None):
            return np.zeros(2)

    with pytest.raises(TypeError, match=r"reset\(\) should return \(observation, info\)"):
        SimpleActor(OldGym(), {"a": ConstantAgent()}).roll_out(TRAIN)
    with pytest.raises(ValueError, match="takes one agent"):
        SimpleActor(OldGym(), {"a": ConstantAgent(), "b": ConstantAgent()})
    with pytest.raises(TypeError, match="needs a SimpleAgentManager"):
        SimpleActor(EventDrivenEnv(), {"a": ConstantAgent()})
    with pytest.raises(TypeError, match="needs action_shaper and experience_shaper"):
        SimpleAgentManager("ships", AgentManagerMode.INFERENCE, {"a": ConstantAgent()}, state_shaper=print)


def test_the_kit_imports_nothing_heavy():
    code = "import sys; from rollcast import ActorProxy, ActorWorker, SimpleActor, SimpleLearner; print(*sys.modules)"
    assert not {"torch", "gymnasium"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
