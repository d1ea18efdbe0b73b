import pytest

from rollcast.spec.loader import job_from, load_job
from rollcast.spec.yaml_dialect import read_documents
from rollcast.zoo.conversion import convert

FILE = """
default: {n_timesteps: !!float 1e3, policy: MlpPolicy}
CartPole-v1: &base
  n_envs: 6
  n_timesteps: 600
  policy: 'MlpPolicy'
  n_steps: 25
  batch_size: 50
  learning_rate: lin_2.5e-4
  clip_range_vf: -1
  target_kl: 0.02
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  policy_kwargs: "dict(ortho_init=False, activation_fn=nn.ELU,
                  net_arch=dict(pi=[8], vf=[16, 4]),
                  optimizer_class=th.optim.AdamW, optimizer_kwargs=dict(eps=1e-7))"
Acrobot-v1:
  <<: *base
  use_sde: True
  policy_kwargs: "dict(log_std_init=-2, activation_fn=nn.GELU, net_arch=open('touched', 'w').close())"
  "new\\nkind: Pod": 1
"""


def converted(algorithm, env="Any-v0", **entry):
    result = convert({env: {"n_timesteps": 1000} | entry}, env, algorithm)
    job_from({"training": result.training})
    return result


def test_an_entry_converts_whole():
    result = convert(read_documents(FILE)[0].value, "CartPole-v1", "ppo")
    ppo = {"learningRate": {"start": 2.5e-4, "end": 0}, "minibatchSize": 50, "targetKl": 0.02}
    assert (result.missing, result.notes) == ([], [])
    assert result.training == {
        "env": {"id": "CartPole-v1"},
        "steps": 600,
        "shards": 3,
        "envsPerShard": 2,
        "rolloutSteps": 25,
        "algorithm": {"ppo": ppo | {"orthogonalInit": False, "adamEpsilon": 1e-7, "weightDecay": 0.01}},
        "network": {"hidden": [8], "criticHidden": [16, 4], "activation": "elu"},
        "normalize": {"observations": True, "rewards": False},
    }


def test_the_defaults_are_those_of_stable_baselines3():
    dqn = job_from({"training": converted("dqn", n_envs=2, gradient_steps=4).training}).spec.training
    settings = dqn.algorithm.settings
    assert (dqn.rollout_steps, settings.updates_per_step, dqn.network.activation) == (4, 0.5, "relu")
    assert (settings.double, settings.n_step, settings.target_update_steps, settings.adam_epsilon) == (
        False,
        1,
        10**4,
        1e-8,
    )
    td3 = converted("td3", gradient_steps=-1, train_freq=[8, "step"]).training
    assert (td3["algorithm"]["td3"]["explorationNoise"], td3["algorithm"]["td3"]["updatesPerStep"]) == (0, 1)
    assert td3["network"]["hidden"] == [400, 300]
    a2c = converted("a2c", n_envs=8, use_rms_prop=False)
    assert (a2c.missing, a2c.training["algorithm"]["ppo"]["minibatchSize"]) == ([], 40)


def test_hindsight_wrappers_and_ids_carry_over():
    wrappers = [
        {"gymnasium.wrappers.time_limit.TimeLimit": {"max_episode_steps": 5}},
        "minigrid.wrappers.FlatObsWrapper",
    ]
    her = {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs": "dict(goal_selection_strategy='final')"}
    result = converted("sac", "MiniGrid-A-v0", env_wrapper=wrappers, frame_stack=2, ent_coef="auto", **her)
    env, sac = result.training["env"], result.training["algorithm"]["sac"]
    assert (result.missing, env["id"], sac["hindsight"]) == (
        [],
        "minigrid:MiniGrid-A-v0",
        {"goals": 4, "strategy": "final"},
    )
    assert [one["name"] for one in env["wrappers"]] == [
        "TimeLimit",
        "minigrid.wrappers:FlatObsWrapper",
        "FrameStackObservation",
    ]


@pytest.mark.parametrize(
    ("algorithm", "entry", "missing"),
    [
        ("td3", {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.5}, "noise_type: 'ornstein-uhlenbeck'"),
        ("sac", {"train_freq": [1, "episode"], "gradient_steps": -1}, "train_freq: [1, 'episode']"),
        ("sac", {"ent_coef": "auto_0.1"}, "ent_coef: 'auto_0.1'"),
        ("dqn", {"tau": 0.5}, "tau: 0.5"),
        ("a2c", {}, "use_rms_prop: True (the optimizer is always Adam)"),
        ("ppo", {"policy": "MlpLstmPolicy"}, "policy: 'MlpLstmPolicy'"),
        ("ppo", {"policy_kwargs": "dict(**other)"}, "policy_kwargs: dict(**other)"),
        (
            "ppo",
            {"policy_kwargs": {"optimizer_kwargs": {"weight_decay": 1}}},
            "policy_kwargs.optimizer_kwargs: {'weight",
        ),
        ("ppo", {"normalize": {"clip_obs": 5}}, "normalize.clip_obs: 5"),
        ("ppo", {"env_kwargs": "dict(a=1, b=np.pi)"}, "env_kwargs.b: np.pi"),
    ],
)
def test_what_has_no_equivalent_is_listed(algorithm, entry, missing):
    assert [line[: len(missing)] for line in converted(algorithm, **entry).missing] == [missing]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"n_envs": "many"}, "n_envs should be a whole number"),
        ({"policy_kwargs": "dict(a="}, "policy_kwargs is not a Python expression"),
        ({"policy_kwargs": "-" * 4000 + "1"}, "nested too deep"),
        ({"policy_kwargs": "1" * 5000}, "above the limit of 4,096"),
    ],
)
def test_a_broken_entry_is_refused(entry, cause):
    with pytest.raises(ValueError, match=cause):
        converted("ppo", **entry)


def test_the_command_writes_a_job_that_runs_and_evaluates_none_of_the_text(tmp_path, rollcast):
    (tmp_path / "ppo.yml").write_text(FILE)
    result = rollcast("import-zoo", "ppo.yml", "Acrobot-v1", "--algorithm", "ppo", "--out", "job.yaml")
    assert "No equivalent for use_sde: True (there is no state-dependent exploration)" in result.stderr
    assert (result.stderr.count("No equivalent"), (tmp_path / "touched").exists()) == (5, False)
    assert load_job(tmp_path / "job.yaml").metadata.name == "ppo-acrobot-v1"
    assert rollcast("run", "job.yaml", "--debug").returncode == 0
    assert "job.yaml already exists" in rollcast("import-zoo", "ppo.yml", "Acrobot-v1", "--out", "job.yaml").stderr
    assert "its entry default. Did you mean CartPole-v1?" in rollcast("import-zoo", "ppo.yml", "Cartpole-v1").stdout
