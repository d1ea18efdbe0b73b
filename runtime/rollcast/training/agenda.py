"""What is being collected, and what waits to be learned from. The commander chooses, within the limits kept here.

It has no socket and no clock: a loop tells it what has arrived.
"""

import json
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice
from numbers import Integral, Real
from typing import Any, NamedTuple

from rollcast.algorithms.base import Figures
from rollcast.algorithms.exploration import epsilon_at
from rollcast.envs.trajectory import Rollout
from rollcast.errors import UnfixableError
from rollcast.storage.checkpoints import Checkpoint
from rollcast.training.commander import Board, CollectorResult, CollectorTask, LearnerTask
from rollcast.training.commander_host import CommanderHost
from rollcast.training.state import Errand, TrainingState

# The default of maxPolicyLag, in rounds.
_LAG_ROUNDS = 8


class Delivery(NamedTuple):
    rollout: Rollout
    version: int
    """The updates of the policy that collected it."""
    actor: str = ""


class Update(NamedTuple):
    figures: Figures
    lag: int


class Agenda:
    def __init__(self, state: TrainingState) -> None:
        self.queue_bytes = self.evaluators = 0
        self.consumed: set[str] = set()
        """The actors whose rollouts have left the queue, since somebody last cleared this."""
        self._state, self._training = state, state.training
        self._board = Board(state.training)
        self._queue: deque[Delivery] = deque()
        self._async = self._training.mode == "async"
        self._batch = impala.batch_shards if (impala := self._training.algorithm.impala) else 1
        lag = self._training.max_policy_lag
        self._max_lag = _LAG_ROUNDS * -(-self._training.shards // self._batch) if lag is None else lag
        self._largest = self._actors = 0
        self._refresh()
        self._host = CommanderHost(self._board, state.counters.commander)

    def set_actors(self, count: int) -> None:
        for _ in range(abs(count - self._actors)):
            self._call(f"{'increase' if count > self._actors else 'decrease'}_collector_task_space")
        self._actors = count

    def hand_out(self, offered: Iterable[int]) -> list[Errand]:
        """New tasks, for some of these idle shards."""
        state, errands, idle = self._state, [], deque[int]()
        for shard in offered:
            if shard not in state.continuing:
                idle.append(shard)
            elif self._has_room():
                errands.append(self._issue(_task_of(state.continuing.pop(shard))))
        self._board.idle_shards = idle
        while idle and self._has_room() and (task := self._call("get_collector_task")) is not None:
            if not isinstance(task, CollectorTask) or task.shard not in idle:
                raise self._host.mistake(f"gave {task!r}, which is not a CollectorTask for one of board.idle_shards")
            idle.remove(task.shard)
            errands.append(self._issue(task))
        self._board.idle_shards = ()
        if not (self._async or errands) and self._has_room():
            raise self._host.mistake("gave no collector task for a whole round; judge_learner_finish ends a job")
        return errands

    def set_back(self, shard: int, cause: str) -> None:
        self._call("notify_fail_collector_task", _task_of(self._state.out[shard]), cause)

    def receive(self, shard: int, delivery: Delivery) -> None:
        rollout, size = delivery.rollout, delivery.rollout.nbytes
        errand = self._state.receive(shard, rollout)
        self._queue.append(delivery)
        self.queue_bytes, self._largest = self.queue_bytes + size, max(self._largest, size)
        if self._async and (needed := self._batch * size) > (limit := self._training.max_queue_bytes):
            raise UnfixableError(f"the rollouts of one update take {needed:,} bytes, above maxQueueBytes ({limit:,})")
        task, result = (
            _task_of(errand),
            CollectorResult(self._training.shard_steps, rollout.returns, rollout.agent_returns),
        )
        if self._call("judge_collector_finish", task, result):
            self._call("finish_collector_task", task, result)
        else:
            self._state.continuing[shard] = errand

    def learner_task(self) -> LearnerTask | None:
        if not self._queue or self._state.finished:
            return None
        task = self._call("get_learner_task")
        queued = len(self._queue)
        if task is None and self._async:  # It may wait for more, unless no more can come.
            return None if self._state.out or self._has_room() else LearnerTask(queued)
        if not (isinstance(task, LearnerTask) and isinstance(task.rollouts, Integral) and 0 < task.rollouts <= queued):
            why = "" if self._async else "; in sync mode, a round is learned from before the next"
            raise self._host.mistake(f"gave {task!r}, which is not a LearnerTask for 1 to {queued} rollouts{why}")
        return task

    def drop_stale(self) -> None:
        oldest = self._state.counters.updates - self._max_lag
        for _ in range(len(self._queue)):
            if self._queue[0].version >= oldest:
                self._queue.rotate(-1)
            else:
                self._take()
                self._state.counters.stale_steps += self._training.shard_steps

    def rollouts_of(self, task: LearnerTask) -> list[Rollout]:
        return [delivery.rollout for delivery in islice(self._queue, task.rollouts)]

    def learn(self, task: LearnerTask, breathe: Callable[[], None] = lambda: None) -> Update:
        state, deliveries = self._state, [self._take() for _ in range(task.rollouts)]
        lag = state.counters.updates - min(delivery.version for delivery in deliveries)
        try:
            figures = state.learn([delivery.rollout for delivery in deliveries], breathe)
        except Exception as error:
            self._call("notify_fail_learner_task", task, str(error))
            raise
        info = figures | {"steps": state.steps, "updates": state.counters.updates, "policyLag": lag}
        self._call("update_learner_info", task, info)
        self._call("finish_learner_task", task, info)
        state.counters.ended = bool(self._call("judge_learner_finish", task, info))
        state.note_evaluation(state.steps - len(deliveries) * self._training.shard_steps, self.evaluators)
        return Update(figures, lag)

    def checkpoint(self) -> Checkpoint:
        """Without the queue, which in sync mode is empty whenever the learner saves."""
        self._state.counters.commander = self._host.saved_state()
        return self._state.checkpoint()

    @property
    def _rollouts_left(self) -> int:
        return (self._training.total_steps - self._state.steps) // self._training.shard_steps

    def _has_room(self) -> bool:
        """For one more rollout: the job needs it, it would not be stale, and the queue could hold it."""
        ahead = len(self._queue) + len(self._state.out)
        if self._state.finished or ahead >= self._rollouts_left:
            return False
        if not self._async or ahead < self._batch:
            return True
        size = self.queue_bytes + (len(self._state.out) + 1) * self._largest
        return bool(self._largest) and size <= self._training.max_queue_bytes and ahead // self._batch <= self._max_lag

    def _issue(self, task: CollectorTask) -> Errand:
        state, shard, epsilon = self._state, int(task.shard), task.epsilon
        if not isinstance(task.env_kwargs, dict):
            raise self._host.mistake(f"gave env_kwargs that are not a dict: {task.env_kwargs!r}")
        if epsilon is not None and not (isinstance(epsilon, Real) and 0 <= epsilon <= 1):
            raise self._host.mistake(f"gave an epsilon that is not between 0 and 1: {epsilon!r}")
        settings = self._host.as_json(task.env_kwargs, "env_kwargs") if task.env_kwargs else ""
        steps = state.steps + len(self._queue) * self._training.shard_steps
        errand = Errand(shard, state.counters.rounds[shard], settings, epsilon_at(self._training, shard, steps))
        state.out[shard] = errand if epsilon is None else replace(errand, epsilon=float(epsilon), own_epsilon=True)
        return state.out[shard]

    def _take(self) -> Delivery:
        delivery = self._queue.popleft()
        self.queue_bytes -= delivery.rollout.nbytes
        self.consumed.add(delivery.actor)
        return delivery

    def _call(self, hook: str, *arguments: Any) -> Any:
        self._refresh()
        return self._host.call(hook, *arguments)

    def _refresh(self) -> None:
        board, state = self._board, self._state
        board.steps, board.updates, board.mean_return = state.steps, state.counters.updates, state.mean_return
        board.collecting, board.queued = len(state.out), len(self._queue)
        board.batch = max(min(self._batch, self._rollouts_left) if self._async else board.queued, 1)


def _task_of(errand: Errand) -> CollectorTask:
    return CollectorTask(
        errand.shard, json.loads(errand.settings or "{}"), errand.epsilon if errand.own_epsilon else None
    )
