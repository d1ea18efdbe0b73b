"""Two walkers learn to find each other on a grid, each with a Q-table of its own.

Every step apart costs 1. Random walkers score about -16, and trained ones about -4.
"""

import logging
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rollcast import ActorProxy, ActorWorker, LinearParameterScheduler, SimpleActor, SimpleLearner

SIZE, MAX_STEPS = 5, 20
MOVES = np.array([(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)])
EPISODES, TESTS = 400, 25
LEARNING_RATE, GAMMA = 0.5, 0.9

Offset = tuple[int, int]


class Meeting:
    """It has the interface of a PettingZoo parallel environment. A walker sees where the other is, from itself."""

    possible_agents = ("ada", "bo")

    def reset(self, seed: int | None = None) -> tuple[dict[str, Offset], dict[str, Any]]:
        cells = np.random.default_rng(seed).choice(SIZE * SIZE, size=2, replace=False)
        self.places = np.stack(np.divmod(cells, SIZE), axis=1)
        self.agents, self.steps = list(self.possible_agents), 0
        return self._observe(), {}

    def step(self, actions: dict[str, int]) -> tuple[dict[str, Any], ...]:
        self.places = np.clip(self.places + MOVES[[actions[name] for name in self.agents]], 0, SIZE - 1)
        self.steps += 1
        met, late = bool((self.places[0] == self.places[1]).all()), self.steps == MAX_STEPS
        if met or late:
            self.agents = []
        return self._observe(), *(dict.fromkeys(self.possible_agents, value) for value in (-1.0, met, late)), {}

    def _observe(self) -> dict[str, Offset]:
        x, y = (self.places[1] - self.places[0]).tolist()
        return {"ada": (x, y), "bo": (-x, -y)}


class Walker:
    def __init__(self) -> None:
        # A negative offset indexes from the end.
        self.q: NDArray[np.float64] = np.zeros((2 * SIZE - 1, 2 * SIZE - 1, len(MOVES)))

    def start_episode(self, seed: int | None) -> None:
        self.random = np.random.default_rng(seed)

    def choose_action(self, state: Offset, epsilon: float) -> int:
        return int(self.random.integers(len(MOVES)) if self.random.random() < epsilon else self.q[state].argmax())

    def train(self, experience: dict[str, list[Any]]) -> None:
        columns = (experience[key] for key in ("state", "action", "reward", "next_state", "terminated"))
        for state, action, reward, next_state, terminated in zip(*columns, strict=True):
            target = reward + (0 if terminated else GAMMA * self.q[next_state].max())
            self.q[state][action] += LEARNING_RATE * (target - self.q[state][action])

    def dump_model(self) -> NDArray[np.float64]:
        return self.q

    def load_model(self, model: NDArray[np.float64]) -> None:
        self.q = model


def walkers() -> dict[str, Walker]:
    return {name: Walker() for name in Meeting.possible_agents}


def act() -> None:
    ActorWorker(SimpleActor(Meeting(), walkers())).launch()


def learn() -> None:
    folder = Path(os.environ["ROLLCAST_RUN_DIR"])
    schedule = LinearParameterScheduler(EPISODES, parameter_names=["epsilon"], start_values=0.2, end_values=0.0)
    learner = SimpleLearner(walkers(), ActorProxy(), schedule, seed=1, checkpoint_dir=folder, checkpoint_every=10)
    learner.learn()
    returns = [by_agent["ada"] for _ in range(TESTS) for by_agent in learner.test().values()]
    print(f"mean test return = {np.mean(returns):.2f}")
    learner.dump_models(folder)
    learner.exit()


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    {"act": act, "learn": learn}[sys.argv[1]]()
