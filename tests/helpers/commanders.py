"""Commanders as users would write them."""

import os
import signal
import time
from collections import Counter
from pathlib import Path

from rollcast import BaseCommander, CollectorTask, LearnerTask, NaiveCommander, register_commander


@register_commander("pairs")
class TwoRolloutCommander(BaseCommander):
    """Runs each task for two rollouts, learns from one at a time, and ends the job after `updates`. It logs hooks."""

    @classmethod
    def default_config(cls):
        return {"updates": 10, "epsilon": 0.25}

    def get_collector_task(self):
        self._log("get", self.board.idle_shards[0])
        return CollectorTask(self.board.idle_shards[0], epsilon=self.config["epsilon"])

    def judge_collector_finish(self, task, result):
        self._log("judge", task.shard)
        return self.state["log"].count(["judge", task.shard]) % 2 == 0

    def finish_collector_task(self, task, result):
        self._log("finish", task.shard)

    def get_learner_task(self):
        return LearnerTask(1)

    def update_learner_info(self, task, info):
        self._log("info", info["updates"])

    def finish_learner_task(self, task, info):
        self._log("learned", info["steps"])

    def judge_learner_finish(self, task, info):
        return info["updates"] >= self.config["updates"]

    def _log(self, *entry):
        self.state.setdefault("log", []).append(list(entry))


class PrintingCommander(NaiveCommander):
    """Prints the calls of the hooks that depend on faults. While the file `slow` exists, it delays each update."""

    def increase_collector_task_space(self):
        super().increase_collector_task_space()
        print(f"task space {self.collector_task_space}")

    def decrease_collector_task_space(self):
        super().decrease_collector_task_space()
        print(f"task space {self.collector_task_space}")

    def notify_fail_collector_task(self, task, cause):
        print(f"collector task failed: {cause.splitlines()[-1]}")

    def notify_fail_learner_task(self, task, cause):
        print(f"learner task failed: {cause}")

    def finish_learner_task(self, task, info):
        if Path(os.environ.get("TOY_DIR", ""), "slow").exists():
            time.sleep(0.05)


class FaultyCommander(NaiveCommander):
    """Breaks the commander's contract in the way that `config["how"]` names."""

    @classmethod
    def default_config(cls):
        return {"how": None}

    def get_collector_task(self):
        how, shard = self.config["how"], self.board.idle_shards[0]
        self.state = {"tuple": {"a": (1,)}, "set": {"a": {1}}, "counter": {"a": Counter("a")}}.get(how, {})
        if how == "raise":
            raise KeyError("level")
        if how == "exit":
            raise SystemExit(0)
        tasks = {"none": None, "dict": {"shard": shard}, "busy": CollectorTask(0)}
        tasks |= {"epsilon": CollectorTask(shard, epsilon=2), "kwargs": CollectorTask(shard, {"length": float("nan")})}
        return tasks.get(how, CollectorTask(shard))

    def get_learner_task(self):
        return {"greedy": LearnerTask(99), "idle": None}.get(self.config["how"], super().get_learner_task())


class SignalResettingCommander(NaiveCommander):
    """Resets SIGTERM's handler as it is built, as some libraries do, and sends that signal after the third update."""

    def __init__(self, config, board):
        super().__init__(config, board)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def finish_learner_task(self, task, info):
        if info["updates"] == 3:
            signal.raise_signal(signal.SIGTERM)
