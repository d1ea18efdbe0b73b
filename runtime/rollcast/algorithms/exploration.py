"""The share of random actions in a rollout."""

from rollcast.spec.training import Training


def epsilon_at(training: Training, shard: int, steps: int) -> float:
    """For a rollout of that shard which starts after `steps` steps of the job."""
    if sac := training.algorithm.sac:
        return float(steps < sac.learning_starts)
    if (dqn := training.algorithm.dqn) is None:
        return 0.0
    schedule = dqn.exploration
    if schedule.per_shard:  # Horgan et al., 2018.
        return float(0.4 ** (1 + 7 * shard / max(training.shards - 1, 1)))
    span = schedule.fraction * training.total_steps
    return schedule.end if steps >= span else schedule.start + (schedule.end - schedule.start) * steps / span
