"""The environment that talks to simulator.py. Its episode never ends, so it offers `get_state` and `set_state`."""

import json
import os
import socket
import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Mooring(gymnasium.Env[Any, np.int64]):
    observation_space, action_space = Box(-3, 3, (1,)), Discrete(3)

    def __init__(self, wait_seconds: float = 120) -> None:
        """It waits for the simulator, which may be starting again. Rollcast builds a new one after any error."""
        address, deadline = (
            ("127.0.0.1", int(os.environ.get("SIMULATOR_PORT", "7600"))),
            time.monotonic() + wait_seconds,
        )
        while True:
            try:
                self._socket = socket.create_connection(address)
                break
            except ConnectionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
        self._answers = self._socket.makefile("rb")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._ask({"set": [self.np_random.uniform(-2, 2), int(self.np_random.integers(2**62))]}), {}

    def step(self, action: np.int64) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation = self._ask({"thrust": int(action) - 1})
        return observation, -abs(float(observation[0])), False, False, {}

    def get_state(self) -> Any:
        return self._state

    def set_state(self, state: Any) -> None:
        self._ask({"set": state})

    def close(self) -> None:
        self._answers.close()
        self._socket.close()

    def _ask(self, request: dict[str, Any]) -> Any:
        self._socket.sendall(json.dumps(request).encode() + b"\n")
        if not (answer := self._answers.readline()).endswith(b"\n"):
            raise ConnectionError("the simulator has closed the connection")
        self._state = json.loads(answer)
        return np.array(self._state[:1], np.float32)
