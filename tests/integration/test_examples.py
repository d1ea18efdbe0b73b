"""Each example learns. Those that take minutes stop here at a lower return."""

import json
import re
from pathlib import Path

import pytest

import rollcast as package
from benchmarks.games import loss_rate
from examples.many_agents.harbour import Harbour
from rollcast.policies.policy_file import read_policy

pytestmark = pytest.mark.learning
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def train(rollcast, tmp_path):
    def train(example, *arguments):
        result = rollcast("run", EXAMPLES / example, "--out", tmp_path / "run", *arguments)
        assert result.returncode == 0, result.stderr
        evaluation = rollcast("evaluate", tmp_path / "run", "--episodes", 50, "--json", cwd=(EXAMPLES / example).parent)
        return tmp_path / "run", json.loads(evaluation.stdout)

    return train


@pytest.mark.parametrize(
    ("example", "goal", "least_on_new_seeds"),
    [("dqn", 150, 100), ("apex", 150, 100), ("impala", 150, 100), ("sac", -220, -400), ("td3", -220, -400)],
)
def test_an_algorithm_reaches_its_return(train, example, goal, least_on_new_seeds):
    out, score = train(f"{example}.yaml", "--set", f"spec.training.evaluation.stopAtReturn={goal}")
    status = json.loads((out / "status.json").read_text())
    assert status["progress"]["evalReturn"] >= goal
    assert score["meanReturn"] >= least_on_new_seeds  # At random, CartPole gives 22 and Pendulum -1,200.
    assert status["reproducible"] == (example in ("dqn", "sac", "td3"))


@pytest.mark.parametrize(
    ("example", "goal"), [("memory", 1), ("own_algorithm", 200), ("own_loss", 100), ("off_policy", -400)]
)
def test_an_example_with_code_of_its_own_learns(train, example, goal):
    assert train(f"{example}/job.yaml")[1]["meanReturn"] >= goal


def test_self_play_beats_a_random_player(train):
    out, _ = train("tictactoe.yaml")
    assert loss_rate(*read_policy(out), games=400) < 10  # Another random player would lose 44.


def test_a_league_gains_rating_and_its_best_version_beats_a_random_player(train):
    out, _ = train("league.yaml")
    assert loss_rate(*read_policy(out, best=True), games=400) < 10
    assert json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])["league"]["rating"] > 1150


def test_hindsight_replay_reaches_goals_that_random_actions_never_would(train):
    _, score = train("hindsight/job.yaml")
    assert sum(info["success"] for info in score["info"]) >= 40  # Of 50. At random, it is 1 in 2,000.


def test_mappo_learns(train):
    assert min(train("many_agents/mappo.yaml")[1]["agentReturns"].values()) > -1.5


def test_boats_and_their_keeper_learn_and_their_returns_are_kept_apart(train):
    out, score = train("many_agents/job.yaml")
    assert min(score["agentReturns"]["boat_0"], score["agentReturns"]["boat_1"]) > -1.5
    assert score["agentReturns"]["keeper"] > -0.2
    last = json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["meanReturn"] == pytest.approx(sum(last["agentReturns"].values()) / 3)

    team, env = package.load_policy(out), Harbour()
    assert team["boat_0"] is team["boat_1"] is not team["keeper"]
    (observations, infos), truncations = env.reset(seed=0), {}
    while env.agents:
        observations, _, _, truncations, infos = env.step(team.act({a: observations[a] for a in env.agents}, infos))
    assert not any(truncations.values())


def test_the_curriculum_gets_through_a_corridor_that_is_hopeless_without_it(train):
    out, score = train("curriculum/job.yaml")
    rooms = re.findall(r"now has (\d+) rooms", (out / "logs/curriculum-learner-0.log").read_text())
    assert (score["meanReturn"], rooms) == (1, ["4", "6", "8", "10", "12", "14", "16"])
