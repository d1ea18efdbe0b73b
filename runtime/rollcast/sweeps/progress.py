"""A sweep under way: which trial starts next, what an ended job means, and when the strategy decides.

A driver calls `start_next` until it returns None, saves `status`, and runs `job_of` each running trial. It gives each
job's last status to `record`. A driver that crashes can go on from the last status that it saved.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

from rollcast.lifecycle.conditions import conditions_of
from rollcast.lifecycle.status import Phase, Status, timestamp
from rollcast.spec.job import TrainingJob
from rollcast.spec.problems import JobError
from rollcast.spec.sweep import TrainingSweep
from rollcast.spec.sweep_status import Best, SweepStatus, Trial, TrialPhase
from rollcast.sweeps.candidates import candidates_of, loss_of, standings
from rollcast.sweeps.space import Space
from rollcast.sweeps.strategies import Decision, NewCandidate, decide, pauses
from rollcast.sweeps.trial_jobs import Blame, failure_of, one_line, stage_job, whole_job

MAX_FAULTS = 8
"""A trial is given up once this many of its jobs in a row have failed for reasons other than its own."""
_ENDED = (TrialPhase.SUCCEEDED, TrialPhase.FAILED, TrialPhase.STOPPED)


class SweepProgress:
    """Holds a sweep's trials, by their index. Between two stages, no call takes longer for a larger sweep."""

    def __init__(self, sweep: TrainingSweep, saved: SweepStatus) -> None:
        self.sweep, self.space, self._saved = sweep, Space(sweep.spec.parameters), saved
        self.trials, self.stage = list(saved.trials), saved.stage
        self.finished = saved.finished
        self.running = {index for index, trial in enumerate(self.trials) if trial.phase is TrialPhase.RUNNING}
        self._pending = deque(index for index, trial in enumerate(self.trials) if trial.phase is TrialPhase.PENDING)
        self._index_of = {trial.name: index for index, trial in enumerate(self.trials)}
        self._not_reproducible = saved.reproducible_reason

    @property
    def pause(self) -> int | None:
        """The step at which this stage's trials pause, or None if they train to the end."""
        steps = pauses(self.sweep.spec)
        return steps[self.stage] if self.stage < len(steps) else None

    def start_next(self) -> int | None:
        """Marks the next trial as running, and returns its index. Returns None if none may start now."""
        while not self.finished and len(self.running) < self.sweep.spec.parallelism:
            if self._pending:
                if self._start(index := self._pending.popleft()):
                    return index
            elif self.running:
                break
            else:
                self._next_stage()
        return None

    def job_of(self, index: int, folder_of: Callable[[str], str] = str) -> TrainingJob:
        """Returns the job of a trial in this stage. `folder_of` gives the location of a trial's run folder."""
        return stage_job(self.sweep, self.whole_job_of(index), self.trials[index], self.pause, folder_of)

    def whole_job_of(self, index: int) -> TrainingJob:
        """Returns a job that repeats a trial from its first step, with the changes that its ancestors went through."""
        lineage = [self.trials[index]]
        while parent := lineage[-1].parent:
            lineage.append(self.trials[self._index_of[parent]])
        return whole_job(self.sweep, self.space, lineage[::-1])

    def index_of(self, name: str) -> int:
        return self._index_of[name]

    def record(self, index: int, status: Status) -> None:
        """Takes the last status of a running trial's job, which has succeeded or failed."""
        trial, metric, progress = self.trials[index], self.sweep.spec.objective.metric, status.progress
        self.running.remove(index)
        if (failure := failure_of(status)) and failure.blame in (Blame.TRIAL, Blame.LIMIT):
            self.fail(index, failure.message)
            if failure.blame is Blame.LIMIT:
                self._note_divergence(f"{trial.name} ran out of time or memory, which depends on the machine")
        elif failure and (faults := (trial.faults or 0) + 1) < MAX_FAULTS:
            self._change(index, phase=TrialPhase.PENDING, faults=faults)
            self._pending.appendleft(index)
        elif failure:
            self.fail(index, failure.message)
            self._note_divergence(f"{trial.name} was given up after {MAX_FAULTS} faults: {failure.message}")
        elif progress.metric is None:
            self.fail(index, f"it has no metric {metric} at step {progress.steps}")
        else:
            training = self.job_of(index).spec.training
            assert training
            paused = training.last_step <= progress.steps < training.total_steps
            phase = TrialPhase.PAUSED if paused else TrialPhase.SUCCEEDED
            self._change(index, phase=phase, steps=progress.steps, score=progress.metric, faults=None)
            if not status.reproducible:
                self._note_divergence(f"in {trial.name}, {status.reproducible_reason}")

    def fail(self, index: int, cause: str) -> None:
        """Ends a trial for a reason of its own. Its candidate then ranks last."""
        self.running.discard(index)
        self._change(index, phase=TrialPhase.FAILED, score=None, message=one_line(cause), faults=None)

    def best(self) -> Best | None:
        """Returns the winner, or until the sweep ends the leader."""
        objective = self.sweep.spec.objective
        for candidate in standings(candidates_of(self.trials), objective)[:1]:
            if candidate.score is not None and (candidate.phase is TrialPhase.SUCCEEDED or not self.finished):
                trial = min(candidate.trials, key=lambda one: loss_of(one.score, objective))
                assert trial.score is not None
                values, scores = self.space.values(trial.point), {"score": trial.score, "mean_score": candidate.score}
                return Best(name=trial.name, parameters=values, seed=trial.seed, **scores)
        return None

    def status(self, now: float, waiting: tuple[Phase, str, str] | None = None, **fields: Any) -> SweepStatus:
        """Returns the status to save. `waiting` has the phase, reason and message of a sweep that is held up."""
        best, failed = self.best(), [trial for trial in self.trials if trial.phase is TrialPhase.FAILED]
        phase, reason, message = waiting or (Phase.RUNNING, "Running", "")
        if self.finished and best:
            phase, reason, message = Phase.SUCCEEDED, "Completed", f"{best.name} is the best trial"
        elif self.finished:
            phase, reason = Phase.FAILED, "AllTrialsFailed"
            message = f"no candidate has succeeded. {failed[0].name} failed: {failed[0].message}"
        fields |= {"phase": phase, "reason": reason, "message": message, "stage": self.stage, "best": best}
        fields |= {"trials": list(self.trials), "running": len(self.running), "failed": len(failed)}
        fields |= {"ended": sum(trial.phase in _ENDED for trial in self.trials)}
        fields |= {"reproducible": not self._not_reproducible, "reproducible_reason": self._not_reproducible}
        fields["start_time"] = self._saved.start_time or timestamp(now)
        fields["completion_time"] = self._saved.completion_time or (timestamp(now) if self.finished else None)
        status = self._saved.model_copy(update=fields)
        self._saved = status.model_copy(update={"conditions": conditions_of(status, now, status.observed_generation)})
        return self._saved

    def _start(self, index: int) -> bool:
        try:
            self.job_of(index)
        except JobError as error:  # Each value is valid by itself, but these do not go together.
            self.fail(index, str(error))
            return False
        self._change(index, phase=TrialPhase.RUNNING, launches=self.trials[index].launches + 1)
        self.running.add(index)
        return True

    def _next_stage(self) -> None:
        spec, candidates = self.sweep.spec, candidates_of(self.trials)
        stage = self.stage + 1 if candidates else 0
        decision = decide(spec, self.space, stage, candidates)
        if not (decision.continued or decision.new or any(one.phase is TrialPhase.SUCCEEDED for one in candidates)):
            # All that went on have failed, so the best of those that were stopped is trained to the end.
            stopped = [one for one in candidates if one.phase is TrialPhase.STOPPED]
            decision, stage = Decision(standings(stopped, spec.objective)[:1]), max(stage, len(pauses(spec)))
        continued = {candidate.number for candidate in decision.continued}
        for index, trial in enumerate(self.trials):
            if trial.phase in (TrialPhase.PAUSED, TrialPhase.STOPPED):
                self._change(index, phase=TrialPhase.PENDING if trial.candidate in continued else TrialPhase.STOPPED)
        for number, new in enumerate(decision.new, len(candidates)):
            self._add_trials(number, new)
        self._pending = deque(index for index, trial in enumerate(self.trials) if trial.phase is TrialPhase.PENDING)
        self.finished, self.stage = not self._pending, stage if self._pending else self.stage

    def _add_trials(self, number: int, new: NewCandidate) -> None:
        seeds = self.sweep.spec.seeds
        for position, seed in enumerate(seeds or [self._own_seed(new)]):
            name = f"t{number:03}" + (f"-seed{seed}" if seeds else "")
            self._index_of[name] = len(self.trials)
            self.trials.append(Trial(name=name, candidate=number, seed=seed, point=new.point))
            if new.parent:
                parent = new.parent.trials[position]
                self._change(-1, parent=parent.name, fork_steps=parent.steps, steps=parent.steps)

    def _own_seed(self, new: NewCandidate) -> int:
        assert self.sweep.spec.job.training
        return int(self.space.values(new.point).get("training.seed", self.sweep.spec.job.training.seed))

    def _change(self, index: int, **changes: Any) -> None:
        self.trials[index] = self.trials[index].model_copy(update=changes)

    def _note_divergence(self, reason: str) -> None:
        self._not_reproducible = self._not_reproducible or one_line(reason)


def retried(status: SweepStatus) -> SweepStatus:
    """Returns the status from which a sweep that has failed starts again, as after a fix to its code.

    If no trial had got anywhere, that is a new sweep's. Otherwise it stays as it is, because its decisions stand.
    """
    return SweepStatus() if status.phase is Phase.FAILED and not any(trial.steps for trial in status.trials) else status
