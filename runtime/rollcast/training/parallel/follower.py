"""The main loop of a learner other than the first. It has no files and no actors, and makes learner 0's updates."""

import logging
import signal
from typing import NoReturn

from rollcast.algorithms.policy_set import PolicySet
from rollcast.envs.trajectory import Rollout
from rollcast.interfaces import State
from rollcast.lifecycle.exit_codes import STOP_SIGNALS
from rollcast.models.devices import gpu_id
from rollcast.spec.training import Training
from rollcast.training.fingerprint import learning_fingerprint
from rollcast.training.parallel.chunks import Chunk, StateAssembler
from rollcast.training.parallel.group import POLL_SECONDS, LearnerGroup
from rollcast.training.parallel.messages import Invitation, JobFinished, Leaving, Ready, UpdateCommand

log = logging.getLogger(__name__)


def follow(training: Training, group: LearnerGroup, fingerprint: dict[str, str]) -> NoReturn:
    """Makes updates until learner 0 is done or gone.

    When it is told to stop, it tells learner 0 and goes on, so that learner 0 can finish its update and save.
    """
    assembler = StateAssembler()
    policies: PolicySet | None = None
    rollouts: list[Rollout] = []
    stop_signals: list[int] = []
    while True:
        if stop_signals:
            stop_signals.clear()
            group.send(Leaving())
        message = group.proxy.poll(POLL_SECONDS)
        payload = message.payload if message else None
        if isinstance(payload, Invitation):
            group.accept(payload)
        elif isinstance(payload, Chunk):
            assembler.add(payload)
        elif isinstance(payload, State):
            policies = PolicySet.from_state(training, assembler.complete(payload), group)
            for number in STOP_SIGNALS:
                signal.signal(number, lambda number, _: stop_signals.append(number))
            fingerprint |= learning_fingerprint(policies.spec, on_core=policies.on_core, threads=training.threads)
            group.send(Ready(fingerprint, gpu_id(group.device)))
            log.info("learning with learner 0 from step %d", policies.steps)
        elif isinstance(payload, Rollout):
            rollouts.append(payload)
        elif policies and isinstance(payload, UpdateCommand):
            policies.update(rollouts)
            rollouts = []
        elif message and isinstance(payload, JobFinished):
            group.ignore_losses()
            group.proxy.reply(message)
            log.info("learner 0 has finished the job")
            # It stays, because learner 0 may yet be killed before it exits, and lose its last checkpoint with its pod.
            while not stop_signals and not group.proxy.poll(POLL_SECONDS):
                pass
            group.reexec("learner 0 has come back")
