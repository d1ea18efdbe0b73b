"""The learning algorithms, one to a file, such as `ppo.py` and `sac.py`.

Each builds on `on_policy.py` or `off_policy.py`, and has its gradient step in torch in `autograd/`. Their settings, and
the registry that maps a job file's name to its algorithm, are in `rollcast/spec/algorithms.py`. Nothing here knows of
processes or messages.

The classes in torch, such as `rollcast.algorithms.PPO`, are public: a user's subclass may change their losses.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollcast.algorithms.autograd.dqn import DQN as DQN
    from rollcast.algorithms.autograd.impala import IMPALA as IMPALA
    from rollcast.algorithms.autograd.ppo import PPO as PPO
    from rollcast.algorithms.autograd.sac import SAC as SAC
    from rollcast.algorithms.autograd.td3 import TD3 as TD3
    from rollcast.algorithms.autograd.twin_critics import TwinCriticBatch as TwinCriticBatch
    from rollcast.algorithms.base import AlgorithmConfig as AlgorithmConfig
    from rollcast.algorithms.off_policy import ReplayBatch as ReplayBatch
    from rollcast.algorithms.ppo import PPOSamples as PPOSamples
    from rollcast.interfaces import UpdateContext as UpdateContext

_OTHER_NAMES = {
    "AlgorithmConfig": "algorithms.base",
    "PPOSamples": "algorithms.ppo",
    "ReplayBatch": "algorithms.off_policy",
    "TwinCriticBatch": "algorithms.autograd.twin_critics",
    "UpdateContext": "interfaces",
}


def __getattr__(name: str) -> Any:
    """Imports a public name on first use, because most of them need torch."""
    from rollcast.imports import find_callable
    from rollcast.spec.algorithms import ALGORITHMS

    paths = {settings.implementation.partition(":")[2]: settings.implementation for settings in ALGORITHMS.values()}
    paths |= {other: f"rollcast.{module}:{other}" for other, module in _OTHER_NAMES.items()}
    if name not in paths or not name[0].isupper():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return find_callable(paths[name])
