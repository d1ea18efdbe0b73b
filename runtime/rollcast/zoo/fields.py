"""The settings of Stable-Baselines3 2.9 that are one field of a job, with its defaults where they are not ours."""

from typing import Any

_SHARED = {"learning_rate": "learningRate", "gamma": "gamma"}
_ON_POLICY = _SHARED | {
    "gae_lambda": "gaeLambda",
    "ent_coef": "entropyCoefficient",
    "vf_coef": "valueCoefficient",
    "max_grad_norm": "maxGradNorm",
    "normalize_advantage": "normalizeAdvantages",
}
_OFF_POLICY = _SHARED | {
    "buffer_size": "bufferSize",
    "learning_starts": "learningStarts",
    "batch_size": "batchSize",
    "n_steps": "nStep",
}
FIELDS = {
    "ppo": _ON_POLICY
    | {
        "batch_size": "minibatchSize",
        "n_epochs": "epochs",
        "clip_range": "clipRange",
        "clip_range_vf": "valueClipRange",
        "target_kl": "targetKl",
    },
    "a2c": _ON_POLICY,
    "dqn": _OFF_POLICY
    | {
        "target_update_interval": "targetUpdateSteps",
        "max_grad_norm": "maxGradNorm",
        "exploration_initial_eps": "exploration.start",
        "exploration_final_eps": "exploration.end",
        "exploration_fraction": "exploration.fraction",
    },
    "sac": _OFF_POLICY | {"tau": "tau", "ent_coef": "entropyCoefficient", "target_entropy": "targetEntropy"},
    "td3": _OFF_POLICY
    | {
        "tau": "tau",
        "policy_delay": "policyDelay",
        "target_policy_noise": "targetNoise",
        "target_noise_clip": "targetNoiseClip",
    },
}
"""For each algorithm, the path below its settings of each of its arguments."""

DEFAULTS: dict[str, dict[str, Any]] = {
    "ppo": {"n_steps": 2048},
    "a2c": {"n_steps": 5, "learning_rate": 7e-4, "gae_lambda": 1, "normalize_advantage": False, "use_rms_prop": True},
    "dqn": {"learning_rate": 1e-4, "buffer_size": 10**6, "learning_starts": 100, "batch_size": 32, "n_steps": 1}
    | {"train_freq": 4, "target_update_interval": 10_000},
    "sac": {"learning_starts": 100},
    "td3": {"learning_rate": 1e-3, "learning_starts": 100},
}

HIDDEN = {"ppo": [64, 64], "a2c": [64, 64], "dqn": [64, 64], "sac": [256, 256], "td3": [400, 300]}
HIDDEN_AFTER_CNN = {"sac": [256, 256], "td3": [256, 256]}
ACTIVATIONS = {"Tanh": "tanh", "ReLU": "relu", "ELU": "elu", "SiLU": "silu"}

ALWAYS = {"use_sde": False, "optimize_memory_usage": False, "use_rms_prop": False, "n_critics": 2}
ALWAYS |= {"normalize_images": True, "clip_obs": 10}
"""What Rollcast always does. A setting with one of these values needs no field."""
ALWAYS_IN = {"dqn": {"tau": 1}, "sac": {"target_update_interval": 1}}

_GSDE = "there is no state-dependent exploration"
REASONS = dict.fromkeys(("use_sde", "sde_sample_freq", "use_sde_at_warmup", "use_expln", "full_std"), _GSDE)
REASONS |= dict.fromkeys(("use_rms_prop", "rms_prop_eps", "optimizer_class"), "the optimizer is always Adam")
REASONS |= {"log_std_init": _GSDE, "activation_fn": "the activations are Tanh, ReLU, ELU and SiLU"}
"""Why the commonest settings that are left over have no equivalent."""

REGISTERING_MODULES = {"BulletEnv-": "pybullet_envs_gymnasium", "BulletDuckEnv-": "pybullet_envs_gymnasium"}
REGISTERING_MODULES |= {"MiniGrid-": "minigrid", "Panda": "panda_gym", "donkey-": "gym_donkeycar"}
REGISTERING_MODULES |= {"highway-": "highway_env", "parking-": "highway_env"}
"""The module that registers the environments whose ids contain a text. The Zoo imports these itself."""
