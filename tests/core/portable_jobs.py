"""Trains short jobs in this one process, which may be emulated, and prints the hash of each policy file as JSON.

python -m tests.core.portable_jobs ARITHMETIC THREADS JOB...
"""

import contextlib
import json
import sys
import tempfile
from hashlib import sha256

import rollcast

COMMON = {"steps": 768, "seed": 3, "shards": 2, "envsPerShard": 3, "rolloutSteps": 32}
# It is wide enough for the core to divide its products among threads.
WIDE = {"network": {"hidden": [150, 130]}, "normalize": {"observations": True, "rewards": True}}
CARTPOLE, PENDULUM = {"env": {"id": "CartPole-v1"}}, {"env": {"id": "Pendulum-v1"}}
PPO = {"algorithm": {"ppo": {"epochs": 2, "minibatchSize": 100, "entropyCoefficient": 0.01}}}
REPLAY = {"learningStarts": 100, "updatesPerStep": 0.015, "batchSize": 100}
CORE_JOBS = {
    "ppo": PENDULUM | WIDE | PPO,
    "impala": CARTPOLE | WIDE | {"algorithm": {"impala": {}}},
    "dqn": CARTPOLE | WIDE | {"algorithm": {"dqn": REPLAY | {"dueling": True, "prioritized": True}}},
    "sac": PENDULUM | WIDE | {"algorithm": {"sac": REPLAY}},
    "td3": PENDULUM
    | {"algorithm": {"td3": REPLAY}, "network": {"activation": "silu", "layerNorm": True}, "steps": 384},
}
TORCH_JOBS = {
    "cnn": PPO | {"env": {"factory": "tests.helpers.space_envs:ImageBandit"}, "steps": 384},
    "lstm": PENDULUM | PPO | {"network": {"lstm": 16}, "steps": 384},
}


def policy_hash(job, arithmetic, threads):
    training = COMMON | (CORE_JOBS | TORCH_JOBS)[job] | {"arithmetic": arithmetic, "threads": threads}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        result = rollcast.run({"training": training}, folder, debug=True)
        assert result.reproducible
        assert ("torch" in sys.modules) == (job in TORCH_JOBS)
        return sha256((result.folder / "policy.safetensors").read_bytes()).hexdigest()[:16]


if __name__ == "__main__":
    print(json.dumps({job: policy_hash(job, sys.argv[1], int(sys.argv[2])) for job in sys.argv[3:]}))
