"""The pool of `--debug`: the learner runs the tasks itself, so that a debugger sees the environment."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace

from rollcast.envs.shards import ShardConfig
from rollcast.policies.weights import PolicyWeights
from rollcast.training.actor.worker import RolloutWorker
from rollcast.training.protocol import RolloutTask, Task, TaskResult


class InlineActorPool:
    """Implements `rollcast.interfaces.ActorPool` with one worker in this process. `poll` runs the tasks.

    Nothing is retried: an environment's error passes through to the caller.
    """

    actors, evaluators, shortfall, activity = 1, 0, None, ""
    _weights: PolicyWeights

    def __init__(self, config: ShardConfig, *, all_at_once: bool) -> None:
        """With `all_at_once`, `poll` runs every waiting task. Otherwise it runs one, to answer Ctrl-C sooner."""
        self._worker, self._all_at_once = RolloutWorker(config), all_at_once
        self._queue: deque[tuple[Task, PolicyWeights | None]] = deque()
        self._built: set[int] = set()

    def prefer(self, fingerprint: Mapping[str, str]) -> None:
        """The only worker is this process."""

    def publish(self, weights: PolicyWeights, consumed_from: Iterable[str] = ()) -> None:
        self._weights = weights.without_critics()

    def rebalance(self) -> None:
        """Does nothing, because the one worker has every shard."""

    def available_shards(self, idle: Iterable[int]) -> list[int]:
        return list(idle)

    def submit(self, tasks: Iterable[Task]) -> None:
        self._queue += [(task, self._weights if isinstance(task, RolloutTask) else None) for task in tasks]

    def poll(self, timeout: float) -> list[tuple[Task, TaskResult]]:
        count = len(self._queue) if self._all_at_once else min(len(self._queue), 1)
        return [self._run(*self._queue.popleft()) for _ in range(count)]

    def serve_inference(self) -> None:
        """Does nothing, because the worker always has the weights."""

    def close(self) -> None:
        """Closes every environment."""
        self._worker.close()

    def _run(self, task: Task, weights: PolicyWeights | None) -> tuple[Task, TaskResult]:
        result = None
        if isinstance(task, RolloutTask):
            if task.shard in self._built:
                result = self._worker.run(replace(task, shard_state=None), weights)
            self._built.add(task.shard)
        if result is None or result.declined:
            result = self._worker.run(task, weights)
        return task, replace(result, worker="the learner")
