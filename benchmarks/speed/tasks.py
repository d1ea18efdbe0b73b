"""The jobs that the comparisons run, each with the settings that give Stable-Baselines3 and SBX the same work."""

from pathlib import Path
from typing import Any, NamedTuple

from rollcast.spec.loader import load_job

ROOT = Path(__file__).parents[2]
_WIDE = {"net_arch": [256, 256]}
_PPO = "spec.training.algorithm.ppo"


class Task(NamedTuple):
    job: str
    changes: tuple[str, ...]
    """What differs from the job file, as `--set` takes it."""
    envs: int
    """The number of environments that the other libraries step."""
    theirs: dict[str, Any]
    """A value in a list is a schedule that falls from that value to 0."""
    threads: int = 2
    """For Rollcast and for torch in Stable-Baselines3. JAX uses every core."""

    def training(self, steps: int | None = None) -> dict[str, Any]:
        """Returns Rollcast's `spec.training`, without evaluations."""
        training = load_job(ROOT / self.job, self.changes).spec.training
        assert training
        changes = {"steps": steps or training.steps, "evaluation": None, "threads": self.threads}
        return training.model_copy(update=changes).document()


def _cartpole(envs: int, steps: int, epochs: int, minibatch: int, threads: int) -> Task:
    sizes = f"spec.training.envsPerShard={envs // 2}", f"spec.training.rolloutSteps={steps}", "spec.training.shards=2"
    settings = f"{_PPO}={{epochs: {epochs}, minibatchSize: {minibatch}}}"
    theirs = {"n_steps": steps, "n_epochs": epochs, "batch_size": minibatch}
    return Task("examples/cartpole.yaml", (*sizes, settings), envs, theirs, threads)


PPO_LARGE, PPO_SMALL = _cartpole(32, 128, 4, 1024, threads=2), _cartpole(8, 256, 10, 64, threads=2)
# The rest have the settings of the RL Baselines3 Zoo.
PPO_CARTPOLE = Task(
    "examples/cartpole.yaml",
    (),
    8,
    {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
    | {"learning_rate": [1e-3], "clip_range": [0.2]},
    threads=1,
)
PPO_LUNARLANDER = Task(
    "benchmarks/jobs/ppo-lunarlander.yaml",
    (),
    16,
    {"n_steps": 1024, "batch_size": 64, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01},
    threads=1,
)
DQN_CARTPOLE = Task(
    "benchmarks/jobs/dqn-cartpole.yaml",
    ("spec.training.algorithm.dqn.double=false", "spec.training.algorithm.dqn.nStep=1"),
    1,
    {"learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000}
    | {"target_update_interval": 10, "train_freq": 256, "gradient_steps": 128, "policy_kwargs": _WIDE}
    | {"exploration_fraction": 0.16, "exploration_final_eps": 0.04},
)
SAC_PENDULUM = Task(
    "benchmarks/jobs/sac-pendulum.yaml",
    (),
    1,
    {"learning_rate": 1e-3, "policy_kwargs": _WIDE, "train_freq": 50, "gradient_steps": 50},
)
