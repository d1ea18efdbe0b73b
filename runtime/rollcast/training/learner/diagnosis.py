"""Notices the usual signs that learning has gone wrong, and says what to try. It changes nothing in a run."""

from collections import Counter

from rollcast.envs.spec import EnvSpec
from rollcast.interfaces import Metrics
from rollcast.spec.algorithms import IMPALASettings, PPOSettings
from rollcast.spec.training import Training

# A healthy PPO update has a KL of about 0.01 to 0.03.
_HIGH_KL, _UPDATES_WITH_HIGH_KL, _EXPLODED_KL = 0.25, 3, 2.0
_LOW_ENTROPY, _LOW_ACTION_STD, _UPDATES_WITH_LOW_ENTROPY = 0.01, 0.005, 5


class Diagnosis:
    """Watches the metrics of PPO and IMPALA."""

    def __init__(self, training: Training, env_spec: EnvSpec) -> None:
        self._applies = isinstance(training.algorithm.settings, PPOSettings | IMPALASettings)
        self._discrete = all(0 < group.spaces.action.options == group.spaces.action.size for group in env_spec.groups)
        self._in_a_row: Counter[str] = Counter()
        self._lowest_return, self._highest_return = float("inf"), float("-inf")

    def after_update(self, metrics: Metrics, mean_return: float | None, progress: float) -> list[str]:
        """Returns the warnings that hold now. Their texts have no changing numbers, so each is shown once."""
        if not self._applies:
            return []
        found, kl = [], metrics.get("approximateKl", 0)
        if self._count("kl", kl > _HIGH_KL) >= _UPDATES_WITH_HIGH_KL or kl > _EXPLODED_KL:
            found.append(
                f"the KL divergence has exploded: approximateKl is above {_HIGH_KL:g}, so one update changes the "
                "policy too much. Lower learningRate or epochs, or set normalize.observations and normalize.rewards"
            )
        collapsed = metrics.get("actionStd", 1) < _LOW_ACTION_STD
        collapsed |= self._discrete and metrics.get("entropy", 1) < _LOW_ENTROPY
        # Late in a run, a policy that is sure of its actions and still scores well has simply learned its task.
        worrying = self._return_has_fallen(mean_return) or progress < 0.5
        if self._count("entropy", collapsed) >= _UPDATES_WITH_LOW_ENTROPY and worrying:
            found.append(
                "the entropy has collapsed, so the policy no longer explores. Unless it has already solved its task, "
                "raise entropyCoefficient or lower learningRate"
            )
        return found

    def _count(self, sign: str, present: bool) -> int:
        self._in_a_row[sign] = self._in_a_row[sign] + 1 if present else 0
        return self._in_a_row[sign]

    def _return_has_fallen(self, mean_return: float | None) -> bool:
        if mean_return is None:
            return False
        self._lowest_return = min(self._lowest_return, mean_return)
        self._highest_return = max(self._highest_return, mean_return)
        return mean_return < (self._lowest_return + self._highest_return) / 2
