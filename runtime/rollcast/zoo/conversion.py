"""Converts one entry. Each step takes out the settings that it has converted, and what is left has no equivalent."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from rollcast.zoo import fields
from rollcast.zoo.expressions import Code, read_expression

ALGORITHMS = tuple(fields.FIELDS)
_ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
_MAX_SHARDS = 4
# These hold further settings, as a mapping or as the text of a Python expression.
_NESTED = ("policy_kwargs", "normalize", "replay_buffer_kwargs", "env_kwargs")

Settings = dict[str, Any]


@dataclass
class Conversion:
    training: Settings = field(default_factory=dict)
    """The job's `spec.training`. It has not been validated."""
    missing: list[str] = field(default_factory=list)
    """A line for each of the entry's settings that has no equivalent. With none, the entry has converted whole."""
    notes: list[str] = field(default_factory=list)
    """What else the user should know."""


def convert(entries: Any, env_id: str, algorithm: str) -> Conversion:
    """Converts the entry that the Zoo would use for an environment. Raises ValueError, which names the cause."""
    result = Conversion()
    entry = fields.DEFAULTS[algorithm] | _find_entry(entries, env_id, result)
    for name in _NESTED:
        try:
            entry[name] = read_expression(entry.get(name))
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
    nested = {name: dict(entry.pop(name)) for name in _NESTED if isinstance(entry[name], dict)}
    policy, normalize, replay, env_kwargs = (nested.get(name) for name in _NESTED)

    training = result.training
    training["env"] = _env(entry, env_id, env_kwargs, result)
    training["steps"] = _count(entry, "n_timesteps", None)
    settings = _rounds(entry, algorithm, result) | _hyperparameters(entry, algorithm) | _hindsight(entry, replay or {})
    training["algorithm"] = {"ppo" if algorithm == "a2c" else algorithm: settings}
    training["network"] = _network(entry, {} if policy is None else policy, algorithm, settings)
    if normalize is not None or (entry["normalize"] is True and entry.pop("normalize")):
        given = {} if normalize is None else normalize
        training["normalize"] = {"observations": given.pop("norm_obs", True), "rewards": given.pop("norm_reward", True)}
        training["normalize"] |= {"rewardLimit": given.pop("clip_reward")} if "clip_reward" in given else {}

    always = fields.ALWAYS | fields.ALWAYS_IN.get(algorithm, {}) | {"normalize": False}
    for prefix, left in {"": entry, **{f"{name}.": inner for name, inner in nested.items()}}.items():
        for name, value in left.items():
            if value is not None and always.get(name, Code("")) != value:
                reason = f" ({fields.REASONS[name]})" if name in fields.REASONS else ""
                result.missing.append(f"{prefix}{name}: {value!r:.200}{reason}")
    return result


def _find_entry(entries: Any, env_id: str, result: Conversion) -> Settings:
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise ValueError("the file should map each environment's id to its hyperparameters")
    if env_id in ("atari", "default"):
        raise ValueError(f"give an environment's id, such as PongNoFrameskip-v4; {env_id} is the name of an entry")
    if env_id in entries:
        return dict(entries[env_id])
    name = "atari" if "atari" in entries and re.search("^ALE/|NoFrameskip-", env_id) else "default"
    similar = "".join(f" Did you mean {one}?" for one in get_close_matches(env_id, list(entries), 1, 0.8))
    if name not in entries:
        raise ValueError(f"the file has no entry for {env_id}, and none named default.{similar}")
    result.notes.append(
        f"The file has no entry for {env_id}, so this is its entry {name}.{similar * (name != 'atari')}"
    )
    return dict(entries[name])


def _count(entry: Settings, name: str, default: int | None) -> int:
    if type(value := entry.pop(name, default)) is not int or value < 1:
        raise ValueError(f"the entry has no {name}" if value is None else f"{name} should be a whole number above 0")
    return value


def _env(entry: Settings, env_id: str, kwargs: Settings | None, result: Conversion) -> Settings:
    module = next((f"{name}:" for text, name in fields.REGISTERING_MODULES.items() if text in env_id), "")
    env: Settings = {"id": env_id if ":" in env_id else module + env_id}
    if plain := {name: kwargs.pop(name) for name, value in list(kwargs.items()) if _is_data(value)} if kwargs else {}:
        env["kwargs"] = plain
    wrappers, given = [], entry.pop("env_wrapper", None) or []
    for item in given if isinstance(given, list) else [given]:
        path, own = next(iter(item.items())) if isinstance(item, dict) and len(item) == 1 else (item, None)
        if path == _ATARI_WRAPPER and not own and entry.get("frame_stack") == 4:
            env["atari"] = bool(entry.pop("frame_stack"))
            result.missing.append("env_wrapper: AtariWrapper's FIRE on reset, and its end of an episode at each life")
        elif not (isinstance(path, str) and "." in path and all(map(str.isidentifier, path.split(".")))):
            result.missing.append(f"env_wrapper: {item!r:.200}")
        else:
            package, _, name = path.rpartition(".")
            if not package.startswith("gymnasium.wrappers"):
                name = f"{package}:{name}"
                result.notes.append(f"Running the job imports the wrapper {name}.")
            wrappers.append({"name": name} | ({"kwargs": own} if own else {}))
    if entry.get("frame_stack") is not None:
        stack = {"stack_size": _count(entry, "frame_stack", None), "padding_type": "zero"}
        wrappers.append({"name": "FrameStackObservation", "kwargs": stack})
    return env | ({"wrappers": wrappers} if wrappers else {})


def _is_data(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Code)


def _rounds(entry: Settings, algorithm: str, result: Conversion) -> Settings:
    """Sets the size of a round, and returns the algorithm's settings that follow from it."""
    training, envs = result.training, _count(entry, "n_envs", 1)
    shards = max(count for count in range(1, _MAX_SHARDS + 1) if envs % count == 0)
    training |= {"shards": shards, "envsPerShard": envs // shards}
    if algorithm in ("ppo", "a2c"):
        steps = training["rolloutSteps"] = _count(entry, "n_steps", None)
        return {"epochs": 1, "minibatchSize": steps * envs} if algorithm == "a2c" else {}
    frequency = entry.pop("train_freq", 1)
    steps, unit = frequency if isinstance(frequency, list) and len(frequency) == 2 else (frequency, "step")
    if unit != "step":
        result.missing.append(f"train_freq: {frequency!r:.200} (a round has a fixed number of steps)")
        entry.pop("gradient_steps", None)
        training["rolloutSteps"] = 64
        return {"updatesPerStep": 1}
    steps = training["rolloutSteps"] = _count({"train_freq": steps}, "train_freq", None)
    if steps * envs < 16:
        result.notes.append("Rounds this short spend much of their time on messages. A rolloutSteps of 32 is faster.")
    if entry.get("gradient_steps") == -1:
        entry["gradient_steps"] = steps * envs
    return {"updatesPerStep": _count(entry, "gradient_steps", 1) / (steps * envs)}


def _hyperparameters(entry: Settings, algorithm: str) -> Settings:
    own: dict[str, Settings] = {"dqn": {"double": False}, "td3": {"explorationNoise": 0}}
    settings: Settings = own.get(algorithm, {}) | ({} if algorithm in ("ppo", "a2c") else {"adamEpsilon": 1e-8})
    for name, path in fields.FIELDS[algorithm].items():
        value = entry.get(name)
        if isinstance(value, str) and (found := re.fullmatch(r"lin_(\d*\.?\d+(?:[eE][-+]?\d{1,2})?)", value)):
            value = {"start": float(found[1]), "end": 0}
        elif isinstance(value, str) and value.startswith("auto_") and algorithm == "sac":
            continue  # The coefficient always starts at 1.
        entry.pop(name, None)
        is_off = value == "auto" and algorithm == "sac" and name in ("ent_coef", "target_entropy")
        is_off |= name == "clip_range_vf" and isinstance(value, int | float) and value < 0
        if value is not None and not is_off:
            outer, _, inner = path.rpartition(".")
            (settings.setdefault(outer, {}) if outer else settings)[inner] = value
    if algorithm == "td3" and "noise_std" in entry and (kind := entry.get("noise_type")):
        settings["explorationNoise"] = entry.pop("noise_std")
        entry["noise_type"] = None if kind == "normal" else kind
    return settings


def _hindsight(entry: Settings, given: Settings) -> Settings:
    if entry.get("replay_buffer_class") != "HerReplayBuffer":
        return {}
    del entry["replay_buffer_class"]
    hindsight = {"goals": given.pop("n_sampled_goal", 4)}
    if given.get("goal_selection_strategy") in ("future", "final"):
        hindsight["strategy"] = given.pop("goal_selection_strategy")
    return {"hindsight": hindsight}


def _network(entry: Settings, policy: Settings, algorithm: str, settings: Settings) -> Settings:
    """Returns `network`, and adds to the algorithm's `settings` what the Zoo counts as the policy's."""
    kind, on_policy = entry.get("policy"), algorithm in ("ppo", "a2c")
    if kind in ("MlpPolicy", "CnnPolicy", "MultiInputPolicy"):
        del entry["policy"]
    hidden = fields.HIDDEN_AFTER_CNN.get(algorithm, []) if kind == "CnnPolicy" else fields.HIDDEN[algorithm]
    network: Settings = {"hidden": hidden, "activation": "tanh" if on_policy else "relu"}
    sizes, critic = policy.get("net_arch"), "vf" if on_policy else "qf"
    if isinstance(sizes, list) and len(sizes) == 1 and isinstance(sizes[0], dict):  # The form of older releases.
        [sizes] = sizes
    sizes = sizes if isinstance(sizes, dict) else {"pi": sizes, critic: sizes}
    if sizes.keys() == {"pi", critic} and all(isinstance(one, list) and _is_data(one) for one in sizes.values()):
        del policy["net_arch"]
        network |= {"hidden": sizes["pi"]} | ({"criticHidden": sizes[critic]} if sizes[critic] != sizes["pi"] else {})
    if activation := fields.ACTIVATIONS.get(str(policy.get("activation_fn")).rpartition(".")[2]):
        network["activation"], policy["activation_fn"] = activation, None
    if not (network["hidden"] or network.get("criticHidden")):
        del network["activation"]

    names = {"ortho_init": "orthogonalInit"} | ({} if entry.get("use_sde") else {"log_std_init": "initialLogStd"})
    settings |= {ours: policy.pop(name) for name, ours in names.items() if on_policy and _is_given(policy, name)}
    optimizer = str(policy.get("optimizer_class", "Adam")).rpartition(".")[2]
    if optimizer in ("Adam", "AdamW"):
        policy["optimizer_class"] = None
        given = policy["optimizer_kwargs"] = (
            dict(own) if isinstance(own := policy.get("optimizer_kwargs"), dict) else own
        )
        own = given if isinstance(given, dict) else {}
        settings |= {"adamEpsilon": own.pop("eps")} if _is_given(own, "eps") else {}
        if optimizer == "AdamW":  # Adam's own weight decay is an L2 penalty, which is not the same.
            settings["weightDecay"] = own.pop("weight_decay") if _is_given(own, "weight_decay") else 0.01
        policy["optimizer_kwargs"] = given or None
    return network


def _is_given(settings: Settings, name: str) -> bool:
    return name in settings and _is_data(settings[name])
