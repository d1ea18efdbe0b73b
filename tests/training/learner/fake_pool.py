"""An ActorPool whose timing and faults a test decides. Its rollouts and evaluations are real."""

from dataclasses import replace

from rollcast.training.actor.worker import RolloutWorker
from rollcast.training.protocol import EvalTask, RolloutTask, SpotCheckTask


class FakePool:
    """Each `poll` finishes one task: the one that `choose` picks from those that wait, by default the oldest."""

    def __init__(self, config):
        self.actors, self.evaluators, self.shortfall, self.activity = 2, 0, None, ""
        self.choose = lambda tasks: tasks[0]
        self.before_poll = lambda: None
        self.alter = lambda task, result: result
        """It may return another result. One with an error leaves the task waiting, as a real pool retries it."""
        self.events = []
        """What the trainer has done, such as ("collect", shard, round, policy version) and ("evaluate", steps)."""
        self.consumed_from = []
        self._worker, self._weights, self._waiting = RolloutWorker(config), None, {}

    @property
    def waiting(self):
        return list(self._waiting)

    def publish(self, weights, consumed_from=()):
        self._weights = weights
        self.consumed_from += consumed_from

    def rebalance(self):
        pass

    def available_shards(self, idle):
        return list(idle)

    def submit(self, tasks):
        for task in tasks:
            assert task not in self._waiting
            self._waiting[task] = self._weights
            if isinstance(task, EvalTask):
                self.events.append(("evaluate", task.steps))
            elif isinstance(task, SpotCheckTask):
                self.events.append(("check", task.original.shard, task.original.round, task.steps))
            else:
                self.events.append(("collect", task.shard, task.round, self._weights.updates))

    def poll(self, timeout):
        self.before_poll()
        if self.shortfall or not self._waiting or (task := self.choose(self.waiting)) is None:
            return []
        # Every rollout starts from the task's own shard state, as if the shard had just moved.
        weights = self._waiting[task] if isinstance(task, RolloutTask) else None
        result = self._worker.run(task, weights)
        if weights:
            result = replace(result, worker=f"actor-{task.shard % 2}", policy_version=weights.updates)
        result = self.alter(task, result)
        if result.error is None:
            del self._waiting[task]
        return [(task, result)]

    def serve_inference(self):
        pass
