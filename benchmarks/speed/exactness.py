"""What checkpoints and exact recovery cost. That is far below the spread between two runs, so the parts are timed
within one: a run of the throughput workload under --debug, which does the actors' work too."""

import contextlib
import io
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import rollcast
from benchmarks.local_run import write_job
from benchmarks.speed.trials import Benchmark, Results
from benchmarks.speed.workload import TRAINING
from rollcast.spec.training import CheckpointSettings

_RECOVERY = ("hashing episodes", "keeping their actions", "seeding each reset")


def parts() -> Results:
    import gymnasium

    from rollcast.envs import gymnasium_adapter, replayable
    from rollcast.training.learner import checkpointer, scheduler, trainer

    calls: dict[str, list[float]] = defaultdict(list)

    def time_it(owner: Any, name: str, part: str) -> None:
        function = getattr(owner, name)

        def timed(*arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                calls[part].append((time.perf_counter() - start) * 1000)

        setattr(owner, name, timed)

    time_it(trainer.Trainer, "_train_sync", "training")
    time_it(checkpointer.Checkpointer, "save", "a checkpoint")
    time_it(scheduler, "shard_state_after", "keeping their actions")
    for method in ("hash_steps", "digest"):
        time_it(gymnasium_adapter.GymnasiumAdapter, method, "hashing episodes")
    time_it(replayable, "episode_seed", "seeding each reset")
    time_it(gymnasium.utils.seeding, "np_random", "seeding each reset")
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        rollcast.run(write_job(Path(scratch, "job.yaml"), {"training": TRAINING}), Path(scratch, "run"), debug=True)
    return {part: sum(calls[part]) for part in ("training", *_RECOVERY)} | {"a checkpoint": max(calls["a checkpoint"])}


def ratios(measured: Results) -> Results:
    recovery = sum(measured[part] for part in _RECOVERY) / measured["training"]
    checkpoints = measured["a checkpoint"] / (1000 * CheckpointSettings().every_seconds)
    return {"exact recovery and a checkpoint a minute, % of the work": 100 * (recovery + checkpoints)}


BENCHMARK = Benchmark("ms", [parts], ratios, ratio_unit="")
