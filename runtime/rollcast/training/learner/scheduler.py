"""Decides what is collected next and when to learn, by asking the commander and holding it to the job's limits.

The scheduler has no socket and no clock: the trainer tells it what has arrived.
"""

import json
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, cast

import msgspec

from rollcast.algorithms.policy_set import PolicySet
from rollcast.envs.shard_state import ShardState, pack_shard_states, shard_state_after, unpack_shard_states
from rollcast.interfaces import Metrics, State
from rollcast.policies.weights import add_prefix, strip_prefix
from rollcast.spec.training import Training
from rollcast.training.commander import Board, CollectorResult, CollectorTask, LearnerTask
from rollcast.training.learner.commander_runner import CommanderRunner
from rollcast.training.learner.episode_stats import EpisodeStats
from rollcast.training.learner.evaluations import Evaluations
from rollcast.training.learner.rollout_queue import QueuedRollout, RolloutQueue
from rollcast.training.protocol import RolloutTask, TaskResult


class _SavedTask(msgspec.Struct, kw_only=True):
    """A RolloutTask in a checkpoint."""

    shard: int
    round: int
    epsilon: float
    env_kwargs: str = msgspec.field(name="settings")
    commander_set_epsilon: bool = msgspec.field(name="own_epsilon", default=False)


class _Saved(msgspec.Struct, kw_only=True):
    """The scheduler's keys in a checkpoint. The shards' states are arrays, under `carries/`."""

    rounds: list[int]
    in_flight: list[_SavedTask] = msgspec.field(name="out")
    to_repeat: list[_SavedTask] = msgspec.field(name="continuing")
    shard_env_kwargs: list[str] = msgspec.field(name="settings")
    stale_steps: int = 0
    last_epsilon: float | None = msgspec.field(name="epsilon", default=None)
    ended_by_commander: bool = msgspec.field(name="ended", default=False)


class RolloutScheduler:
    """Issues rollout tasks and updates. It owns where each shard stands, the tasks in flight, and the queue.

    A checkpoint leaves the queue out. In sync mode it is empty whenever the learner saves.
    """

    def __init__(
        self, training: Training, policies: PolicySet, episodes: EpisodeStats, evaluations: Evaluations
    ) -> None:
        self._training, self._policies, self._episodes, self._evaluations = training, policies, episodes, evaluations
        self._async, self._board = training.mode == "async", Board(training)
        self._commander = CommanderRunner(self._board)
        self.queue = RolloutQueue(training)
        self.in_flight: dict[int, RolloutTask] = {}
        """By shard, the tasks whose rollouts have not been received. A new learner hands them out again."""
        self.idle_shards = dict.fromkeys(range(training.shards))
        """The other shards, as an ordered set. The longest idle come first, so an actor takes its shards in turn."""
        self.stale_steps = 0
        """The number of environment steps that were dropped as older than `maxPolicyLag`."""
        self.last_epsilon: float | None = None
        """The epsilon of the latest rollout."""
        self._rounds = [0] * training.shards
        """For each shard, the number of its next round."""
        self._shard_states: list[ShardState] = [[] for _ in range(training.shards)]
        self._to_repeat: dict[int, RolloutTask] = {}
        """By shard, the tasks that the commander has judged unfinished."""
        self._ended_by_commander = False
        self._actors = 0

    @property
    def finished(self) -> bool:
        """Whether training is over: all steps are done, the commander has ended it, or it has reached a stop."""
        all_steps = self._policies.steps >= self._training.total_steps
        return all_steps or self.stopped_at_steps or self._ended_by_commander or bool(self._evaluations.reached_goal)

    @property
    def stopped_at_steps(self) -> bool:
        """Whether the job has reached its `stopAtSteps`. A sync job first learns from the rest of its round."""
        reached = self._training.stop_at_steps is not None and self._policies.steps >= self._training.last_step
        return reached and (self._async or not len(self.queue))

    @property
    def needs_more_rollouts(self) -> bool:
        """Whether the job goes on after the rollouts in the queue."""
        return self._steps_collected < self._training.last_step

    def start(self) -> None:
        """Imports and builds the commander. Call it after `load_state_dict`, and before any other method."""
        self._refresh_board()
        self._commander.start()

    def set_actors(self, count: int) -> None:
        """Tells the commander how many actors are ready."""
        for _ in range(abs(count - self._actors)):
            self._call(f"{'increase' if count > self._actors else 'decrease'}_collector_task_space")
        self._actors = count

    def next_rollouts(self, available: Iterable[int]) -> list[RolloutTask]:
        """Returns new tasks for some of the `available` shards, which must be idle. They are then in flight."""
        tasks, idle = [], deque[int]()
        for shard in available:
            if shard not in self._to_repeat:
                idle.append(shard)
            elif self._has_room():
                tasks.append(self._issue(_as_collector_task(self._to_repeat.pop(shard))))
        self._board.idle_shards = idle
        while idle and self._has_room() and (wanted := self._call("get_collector_task")) is not None:
            if not isinstance(wanted, CollectorTask) or wanted.shard not in idle:
                raise self._commander.error(
                    f"gave {wanted!r}, which is not a CollectorTask for one of board.idle_shards"
                )
            idle.remove(wanted.shard)
            tasks.append(self._issue(wanted))
        self._board.idle_shards = ()
        if not (self._async or tasks) and self._has_room():
            raise self._commander.error("gave no collector task for a whole round; judge_learner_finish ends a job")
        return tasks

    def rollout_failed(self, task: RolloutTask, cause: str) -> None:
        """Tells the commander that an attempt at a task has failed. The task stays in flight."""
        self._call("notify_fail_collector_task", _as_collector_task(task), cause)

    def receive(self, task: RolloutTask, result: TaskResult) -> None:
        """Queues a task's rollout, moves its shard on to the next round, and counts the episodes that ended in it."""
        assert result.rollout
        shard, rollout = task.shard, result.rollout
        del self.in_flight[shard]
        self.idle_shards[shard], self.last_epsilon = None, task.epsilon
        self._shard_states[shard] = shard_state_after(self._shard_states[shard], rollout, self._training.replay_limit)
        self._rounds[shard] += 1
        self._episodes.add(rollout)
        self.queue.put(QueuedRollout(rollout, result.policy_version, result.worker))
        summary = CollectorResult(self._training.shard_steps, rollout.returns, rollout.agent_returns)
        if self._call("judge_collector_finish", collector_task := _as_collector_task(task), summary):
            self._call("finish_collector_task", collector_task, summary)
        else:
            self._to_repeat[shard] = task

    def drop_stale(self) -> list[str]:
        """Drops the queued rollouts that are older than `maxPolicyLag`. Returns the actors that collected them."""
        dropped = self.queue.drop_stale(self._policies.updates)
        self.stale_steps += len(dropped) * self._training.shard_steps
        return [queued.actor for queued in dropped]

    def next_update(self) -> LearnerTask | None:
        """Returns the update to make now, or None if the learner should wait."""
        if not (queued := len(self.queue)) or self.finished:
            return None
        update = self._call("get_learner_task")
        if update is None and self._async:  # The commander may wait for more rollouts, unless no more can come.
            return None if self.in_flight or self._has_room() else LearnerTask(queued)
        valid = isinstance(update, LearnerTask) and isinstance(update.rollouts, Integral)
        if not (valid and 0 < update.rollouts <= queued):
            why = "" if self._async else "; in sync mode, a round is learned from before the next"
            raise self._commander.error(f"gave {update!r}, which is not a LearnerTask for 1 to {queued} rollouts{why}")
        return cast(LearnerTask, update)

    def take_rollouts(self, update: LearnerTask) -> list[QueuedRollout]:
        """Takes an update's rollouts out of the queue."""
        return self.queue.take(update.rollouts)

    def update_finished(self, update: LearnerTask, metrics: Metrics, policy_lag: int) -> None:
        """Tells the commander of an update. It may then end the job."""
        info = metrics | {"steps": self._policies.steps, "updates": self._policies.updates, "policyLag": policy_lag}
        self._call("update_learner_info", update, info)
        self._call("finish_learner_task", update, info)
        self._ended_by_commander = bool(self._call("judge_learner_finish", update, info))

    def update_failed(self, update: LearnerTask, cause: str) -> None:
        """Tells the commander that an update has raised an error."""
        self._call("notify_fail_learner_task", update, cause)

    def reopen(self) -> None:
        """Lets a job that its commander has ended go on."""
        self._ended_by_commander = False

    def abandon_episodes(self) -> None:
        """Makes every environment start its next episode, in place of resimulating its unfinished one."""
        self._shard_states = [
            [replace(one, actions=None, saved=None, abandoned=True) for one in state] for state in self._shard_states
        ]
        self.in_flight = {s: replace(task, shard_state=self._shard_states[s]) for s, task in self.in_flight.items()}

    def state_dict(self) -> State:
        def saved(tasks: dict[int, RolloutTask]) -> list[_SavedTask]:
            return [_SavedTask(**{f: getattr(t, f) for f in _SavedTask.__struct_fields__}) for t in tasks.values()]

        arrays, env_kwargs = pack_shard_states(self._shard_states)
        own = _Saved(
            rounds=self._rounds,
            in_flight=saved(self.in_flight),
            to_repeat=saved(self._to_repeat),
            shard_env_kwargs=env_kwargs,
            stale_steps=self.stale_steps,
            last_epsilon=self.last_epsilon,
            ended_by_commander=self._ended_by_commander,
        )
        return State(msgspec.to_builtins(own) | self._commander.state_dict().values, add_prefix("carries/", arrays))

    def load_state_dict(self, state: State) -> None:
        def tasks(saved: list[_SavedTask]) -> dict[int, RolloutTask]:
            fields = map(msgspec.structs.asdict, saved)
            return {one["shard"]: RolloutTask(**one, shard_state=self._shard_states[one["shard"]]) for one in fields}

        own = msgspec.convert(state.values, _Saved)
        self._shard_states = unpack_shard_states(strip_prefix("carries/", state.arrays), own.shard_env_kwargs)
        self._rounds, self.in_flight, self._to_repeat = own.rounds, tasks(own.in_flight), tasks(own.to_repeat)
        for shard, task in self.in_flight.items():  # A fork may explore otherwise than its parent.
            epsilon = task.epsilon if task.commander_set_epsilon or self._async else self._epsilon(shard)
            self.in_flight[shard] = replace(task, epsilon=epsilon, noise=self._noise())
        self.idle_shards = dict.fromkeys(shard for shard in range(self._training.shards) if shard not in self.in_flight)
        self.stale_steps, self.last_epsilon = own.stale_steps, own.last_epsilon
        self._ended_by_commander = own.ended_by_commander
        self._commander.load_state_dict(state)

    @property
    def _steps_collected(self) -> int:
        return self._policies.steps + len(self.queue) * self._training.shard_steps

    def _epsilon(self, shard: int) -> float:
        training = self._policies.timeline.at(steps := self._steps_collected)
        where = {"steps": steps, "total_steps": training.total_steps, "shard": shard, "shards": training.shards}
        return float(training.algorithm.settings.epsilon(**where))

    def _noise(self) -> float:
        training = self._policies.timeline.at(steps := self._steps_collected)
        return float(training.algorithm.settings.action_noise(steps / training.total_steps))

    @property
    def _rollouts_left(self) -> int:
        return (self._training.total_steps - self._policies.steps) // self._training.shard_steps

    def _has_room(self) -> bool:
        """Whether the job needs one more rollout, and in async mode whether the queue could take it."""
        if self.finished or len(self.queue) + len(self.in_flight) >= self._rollouts_left:
            return False
        return not self._async or self.queue.has_room(len(self.in_flight))

    def _issue(self, wanted: CollectorTask) -> RolloutTask:
        shard, epsilon = int(wanted.shard), wanted.epsilon
        if not isinstance(wanted.env_kwargs, dict):
            raise self._commander.error(f"gave env_kwargs that are not a dict: {wanted.env_kwargs!r}")
        if epsilon is not None and not (isinstance(epsilon, Real) and 0 <= epsilon <= 1):
            raise self._commander.error(f"gave an epsilon that is not between 0 and 1: {epsilon!r}")
        env_kwargs = self._commander.to_json(wanted.env_kwargs, "env_kwargs") if wanted.env_kwargs else ""

        del self.idle_shards[shard]
        self.in_flight[shard] = RolloutTask(
            shard,
            self._rounds[shard],
            self._epsilon(shard) if epsilon is None else float(epsilon),
            env_kwargs,
            wanted.epsilon is not None,
            self._shard_states[shard],
            self._noise(),
        )
        return self.in_flight[shard]

    def _call(self, hook: str, *arguments: Any) -> Any:
        self._refresh_board()
        return self._commander.call(hook, *arguments)

    def _refresh_board(self) -> None:
        board, policies = self._board, self._policies
        board.steps, board.updates, board.mean_return = policies.steps, policies.updates, self._episodes.mean_return
        board.collecting, board.queued = len(self.in_flight), len(self.queue)
        board.training = policies.timeline.at(policies.steps)
        board.batch = max(min(self.queue.batch_size, self._rollouts_left) if self._async else board.queued, 1)


def _as_collector_task(task: RolloutTask) -> CollectorTask:
    """Returns the task as the commander asked for it."""
    epsilon = task.epsilon if task.commander_set_epsilon else None
    return CollectorTask(task.shard, json.loads(task.env_kwargs or "{}"), epsilon)
