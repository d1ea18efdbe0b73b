"""Agents and actors that show what was done to them."""

import os
import time
from pathlib import Path

import numpy as np

from examples.episodic.meeting import Meeting, walkers
from rollcast import RolloutMode, SimpleActor


class ConstantAgent:
    """Always plays one action."""

    def __init__(self, action=0):
        self.action, self.epsilons = action, []

    def choose_action(self, state, epsilon):
        self.epsilons.append(epsilon)
        return self.action


class BufferedAgent:
    """In the manner of MARO 0.2. Its model is how often it was trained."""

    def __init__(self, model=0):
        self.model, self.pool, self.params = model, [], []

    def choose_action(self, state):
        return 1

    def set_exploration_params(self, **params):
        self.params.append(params)

    def store_experiences(self, experience):
        self.pool += experience["seed"]

    def train(self):
        self.model += 1

    def dump_model(self):
        return self.model

    def load_model(self, model):
        self.model = model

    def dump_state(self):
        return self.pool

    def load_state(self, state):
        self.pool = state


class EchoActor:
    """Its performance is its request. `epsilon_dict` can tell it, by its name, to misbehave."""

    def roll_out(self, mode, models=None, epsilon_dict=None, seed=None):
        match (epsilon_dict or {}).get(os.environ.get("COMPONENT_NAME")):
            case "raise":
                raise ZeroDivisionError("the simulator broke")
            case "unsendable":
                return object(), None
            case "one value":
                return 3.0
            case "die":
                os.kill(os.getpid(), 9)
        experience = {"a": {"seed": [seed], "rows": np.zeros((2, 3))}} if mode is RolloutMode.TRAIN else None
        return {"mode": mode, "models": models, "epsilon": epsilon_dict, "seed": seed}, experience


class PausableActor(SimpleActor):
    """The example's actor. It prints each seed, and holds the episode of seed N while the file gate-N exists."""

    def __init__(self):
        super().__init__(Meeting(), walkers())

    def roll_out(self, mode, models=None, epsilon_dict=None, seed=None):
        print(f"seed {seed}.")
        while Path(f"gate-{seed}").exists():
            time.sleep(0.01)
        if Path(f"fault-{seed}").exists():
            raise ZeroDivisionError("the simulator broke")
        return super().roll_out(mode, models, epsilon_dict, seed)
