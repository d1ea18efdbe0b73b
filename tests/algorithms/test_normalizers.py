"""Running statistics, and the clipping and scaling of rewards."""

import numpy as np
import pytest

from rollcast.algorithms.normalizers import RewardScaler, RunningMeanStd, clip_rewards
from rollcast.spec.training import RewardClip
from tests.helpers.algorithms import trajectory


def test_the_running_mean_and_variance_equal_those_of_all_rows_at_once():
    rows, moments = np.random.default_rng(0).normal(1e6, 0.01, (1000, 2)), RunningMeanStd(2)
    for part in np.split(rows, [1, 10, 500]):
        moments.update(part)
    assert moments.arrays["mean"] == pytest.approx(rows.mean(axis=0), abs=1e-7)
    assert moments.arrays["variance"] == pytest.approx(rows.var(axis=0), rel=1e-6)


def test_the_discounted_return_stops_at_an_episodes_end_and_at_a_gap():
    scaler = RewardScaler(4)
    scaler.add(trajectory(rewards=[[1, 1, 1, 1]], done=[[0, 1, 0, 0]]), gamma=0.5)
    scaler.add(trajectory(rewards=[[1, 1, 1, 0]], restarted=[0, 0, 1, 0], lengths=[1, 1, 1, 0]), gamma=0.5)
    assert scaler.arrays["running"].tolist() == [1.5, 1, 1, 1]
    assert scaler.scale(np.ones(1), 10) == pytest.approx(1 / np.std([1, 1, 1, 1, 1.5, 1, 1]), rel=1e-5)


@pytest.mark.parametrize(
    ("clip", "rewards"),
    [({"sign": True}, [-1, 0, 1, 1]), ({"min": -1, "max": 2}, [-1, 0, 0.5, 2]), ({"max": 0}, [-7, 0, 0, 0])],
)
def test_reward_clipping(clip, rewards):
    assert clip_rewards(np.array([-7, 0, 0.5, 3]), RewardClip(**clip)).tolist() == rewards
