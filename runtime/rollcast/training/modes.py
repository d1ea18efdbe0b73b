"""The two orders in which collecting and learning can go."""

from rollcast.algorithms.policy import Snapshot
from rollcast.training.agenda import Delivery
from rollcast.training.commander import LearnerTask
from rollcast.training.loop import Loop


class SyncLoop(Loop):
    """A round from the shards, an update from that round, and again."""

    def _train(self) -> None:
        state, lagging = self._state, self._training.policy_lag
        self._round: dict[int, Delivery] = {}
        self._open_round(state.lagged or state.policy)
        while not state.finished:
            self._wait(lambda: len(self._round) == len(state.out) and self._evaluations_keep_up)
            if state.finished:
                return
            # Only now and in this order, so that nothing the commander hears depends on who was faster.
            for shard in sorted(self._round):
                self._agenda.receive(shard, self._round.pop(shard))
            if lagging:
                state.lagged = state.policy
                self._open_round(state.lagged)
            while task := self._agenda.learner_task():
                self._learn(task)
            if not lagging:
                self._open_round(state.policy)

    def _open_round(self, policy: Snapshot) -> None:
        errands = list(self._state.out.values()) or self._agenda.hand_out(range(self._training.shards))
        self._crew.distribution.publish(policy)
        self._crew.rebalance()
        self._send(errands)

    def _deliver(self, shard: int, delivery: Delivery) -> None:
        self._round[shard] = delivery


class AsyncLoop(Loop):
    """Actors and the learner each go at their own pace, with a bounded queue between them."""

    def _train(self) -> None:
        self._idle = dict.fromkeys(shard for shard in range(self._training.shards) if shard not in self._state.out)
        """The longest idle first, so that each actor takes its shards in turn."""
        self._task: LearnerTask | None = None
        self._crew.distribution.publish(self._state.policy)
        self._send(self._state.out.values())
        while not self._state.finished:
            self._wait(self._learner_has_work)
            if self._task and not self._state.finished:
                self._learn(self._task)

    def _learner_has_work(self) -> bool:
        agenda, crew, state = self._agenda, self._crew, self._state
        while self._poll(0):
            pass
        agenda.drop_stale()
        crew.distribution.publish(state.policy, agenda.consumed)
        agenda.consumed.clear()
        crew.rebalance()
        errands = agenda.hand_out(crew.offer(self._idle))
        for errand in errands:
            del self._idle[errand.shard]
        self._send(errands)
        self._task = agenda.learner_task() if self._evaluations_keep_up else None
        stalled = not (self._task or state.out or state.evaluations.pending or state.finished)
        self._note = "waiting for the commander to give a task" if stalled else ""
        return bool(self._task)

    def _deliver(self, shard: int, delivery: Delivery) -> None:
        self._agenda.receive(shard, delivery)
        self._idle[shard] = None
