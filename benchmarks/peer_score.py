"""Trains SBX once with the settings of a SAC or TD3 job, and scores its final policy as `benchmarks.scores` does ours.

python -m benchmarks.peer_score JOB.yaml [--seed 1]
"""

import argparse
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.games import FRESH_SEED
from benchmarks.scores import EPISODES
from rollcast.spec.loader import load_job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    training = load_job(options.job).spec.training
    assert training
    name, envs = training.algorithm.name, training.shards * training.envs_per_shard
    ours = training.algorithm.settings.model_dump()
    make_envs = import_module("stable_baselines3.common.env_util").make_vec_env
    batch = make_envs(training.env.id, envs, seed=options.seed)
    shared = ("learning_rate", "learning_starts", "batch_size", "buffer_size", "gamma", "tau")
    settings = {field: ours[field] for field in shared} | {
        "train_freq": training.rollout_steps,
        "gradient_steps": int(training.round_steps * ours["updates_per_step"]),
        "policy_kwargs": {"net_arch": training.network.hidden},
    }
    if name == "td3":
        zeros = np.zeros(batch.action_space.shape)
        noise = import_module("stable_baselines3.common.noise").NormalActionNoise
        settings |= {
            "action_noise": noise(zeros, zeros + ours["exploration_noise"]),
            "policy_delay": ours["policy_delay"],
            "tau": ours["tau"] / ours["policy_delay"],  # SBX does not delay its target networks.
            "target_policy_noise": ours["target_noise"],
            "target_noise_clip": ours["target_noise_clip"],
        }
    model = getattr(import_module("sbx"), name.upper())("MlpPolicy", batch, seed=options.seed, **settings)
    evaluate = import_module("stable_baselines3.common.evaluation").evaluate_policy
    mean, _ = evaluate(model.learn(training.steps), make_envs(training.env.id, 20, seed=FRESH_SEED), EPISODES)
    print(f"{options.job.stem} with SBX, seed {options.seed}: {mean:.1f}")


if __name__ == "__main__":
    main()
