"""A commander that makes the environment harder each time the agent has mastered it."""

import statistics
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rollcast import Board, CollectorResult, CollectorTask, NaiveCommander


class Curriculum(NaiveCommander):
    def __init__(self, config: Mapping[str, Any], board: Board) -> None:
        super().__init__(config, board)
        self.state = {"level": 0, "returns": []}  # After a restart, the checkpoint's takes its place.

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        return {"lengths": [4, 8, 16], "passAt": 0.7, "episodes": 30}

    def get_collector_task(self) -> CollectorTask | None:
        task = super().get_collector_task()
        return task and replace(task, env_kwargs={"length": self._length})

    def finish_collector_task(self, task: CollectorTask, result: CollectorResult) -> None:
        if task.env_kwargs["length"] != self._length or self._length == self.config["lengths"][-1]:
            return
        returns = self.state["returns"] = [*self.state["returns"], *result.returns][-self.config["episodes"] :]
        if len(returns) == self.config["episodes"] and statistics.fmean(returns) >= self.config["passAt"]:
            self.state = {"level": self.state["level"] + 1, "returns": []}
            print(f"step {self.board.steps}: the corridor now has {self._length} rooms")

    @property
    def _length(self) -> int:
        return int(self.config["lengths"][self.state["level"]])
