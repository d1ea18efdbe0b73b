import pytest

from rollcast.spec.algorithms import ALGORITHMS
from rollcast.spec.problems import JobError
from rollcast.spec.training import Training
from rollcast.spec.validation import parse_job, warnings

TRAINING = {"env": {"id": "CartPole-v1"}, "steps": 1000, "algorithm": {"ppo": {}}}


def job(name="job", training=TRAINING, **spec):
    head = {"apiVersion": "rollcast.dev/v1alpha1", "kind": "TrainingJob", "metadata": {"name": name}}
    return head | {"spec": {"training": training, **spec}}


def mistakes(document):
    with pytest.raises(JobError) as raised:
        parse_job(document)
    return [str(problem) for problem in raised.value.problems]


def test_the_defaults_never_change():
    spec = parse_job(job()).document()["spec"]
    assert spec["training"] == {
        "env": {"id": "CartPole-v1", "kwargs": {}, "freshEachEpisode": False, "maxReplaySteps": 100_000}
        | {"wrappers": [], "atari": False, "batched": False},
        "steps": 1000,
        "seed": 0,
        "shards": 4,
        "envsPerShard": 4,
        "rolloutSteps": 128,
        "mode": "sync",
        "policyLag": 0,
        "maxQueueBytes": 2**28,
        "modelDistribution": "all",
        "inference": "local",
        "waitForAllActors": False,
        "agents": {"policies": [], "share": True},
        "commander": {"name": "naive", "imports": [], "config": {}},
        "algorithm": {
            "ppo": {
                "learningRate": 3e-4,
                "clipRange": 0.2,
                "epochs": 10,
                "minibatchSize": 64,
                "gamma": 0.99,
                "gaeLambda": 0.95,
                "entropyCoefficient": 0,
                "valueCoefficient": 0.5,
                "maxGradNorm": 0.5,
                "initialLogStd": 0,
            }
        },
        "network": {"hidden": [64, 64], "activation": "tanh"},
        "normalize": {"observations": False, "rewards": False},
        "checkpoint": {"everySeconds": 60, "keep": 3},
        "taskTimeoutSeconds": 600,
        "threads": 1,
        "device": "cpu",
    }
    assert [spec[role]["replicas"] for role in ("learner", "actor", "evaluator")] == [1, 2, 0]
    assert spec["faultTolerance"] == {
        "enableRejoin": True,
        "minimalPeers": 1,
        "startupTimeoutSeconds": 1800,
        "timeoutForMinimalPeersSeconds": 300,
        "peerTimeoutSeconds": 10,
        "maxRejoinTimes": 5,
        "removeFailedContainers": False,
        "maxMessageBytes": 2**33,
        "messageCache": {"enabled": True, "maxLength": 1024},
    }


@pytest.mark.parametrize(
    ("name", "defaults"),
    [
        (
            "impala",
            {"learningRate": 1e-3, "gamma": 0.99, "batchShards": 1, "rhoClip": 1, "cClip": 1, "initialLogStd": 0}
            | {"entropyCoefficient": 0.01, "valueCoefficient": 0.5, "maxGradNorm": 40},
        ),
        (
            "dqn",
            {"learningRate": 1e-3, "batchSize": 64, "bufferSize": 100_000, "learningStarts": 1000, "gamma": 0.99}
            | {"updatesPerStep": 0.25, "targetUpdateSteps": 500, "double": True, "dueling": False, "nStep": 3}
            | {"prioritized": False, "priorityExponent": 0.6, "importanceExponent": 0.4, "maxGradNorm": 10}
            | {"exploration": {"start": 1, "end": 0.05, "fraction": 0.1, "perShard": False}},
        ),
        (
            "sac",
            {"learningRate": 3e-4, "batchSize": 256, "bufferSize": 10**6, "learningStarts": 1000, "gamma": 0.99}
            | {"updatesPerStep": 1, "tau": 0.005},
        ),
    ],
)
def test_the_defaults_of_the_other_algorithms_never_change(name, defaults):
    training = parse_job(job(training=TRAINING | {"algorithm": {name: {}}})).spec.training
    assert training.algorithm.document() == {name: defaults}


def test_an_async_setting_in_a_sync_job_gets_a_warning():
    [warning] = warnings(parse_job(job(training=TRAINING | {"maxPolicyLag": 3})))
    assert warning == "spec.training.maxPolicyLag has no effect in sync mode"


def test_steps_round_up_to_whole_rounds():
    assert parse_job(job(training=TRAINING | {"steps": 2049})).spec.training.total_steps == 4096


@pytest.mark.parametrize(
    ("change", "mistake"),
    [
        ({"steps": "many"}, 'steps: should be a whole number; found "many"'),
        ({"steps": True}, "steps: should be a whole number; found true"),
        ({"steps": None}, "steps: is required"),
        ({"shard": 2}, "shard: unknown field; did you mean shards?"),
        ({"policyLag": 2}, "policyLag: should be less than or equal to 1; found 2"),
        (
            {"algorithm": {"ppo": {"clipRange": 1e39}}},
            "algorithm.ppo.clipRange: should be less than or equal to 1000000000; found 1e+39",
        ),
        ({"algorithm": {"ppo": {}, "sac": {}}}, "algorithm: needs exactly one of " + ", ".join(ALGORITHMS)),
        ({"rewardClip": {"sign": True, "min": 0}}, "rewardClip: needs either sign: true, or min or max"),
        ({"rewardClip": {"min": 1, "max": 0}}, "rewardClip: has min above max"),
        ({"evaluation": {}}, "evaluation: needs everySteps, or in async mode everySeconds"),
        (
            {"evaluation": {"everySeconds": 5}},
            "evaluation.everySeconds: is for async mode: a sync job's result must not depend on the clock",
        ),
        (
            {"commander": {"name": "a b"}},
            'commander.name: should look like my_module:MyCommander, or be a registered name; found "a b"',
        ),
        ({"env": {}}, "env: needs exactly one of id and factory"),
        ({"env": {"factory": "make_env"}}, 'env.factory: should look like my_module:make_env; found "make_env"'),
        ({"network": {"hidden": [64, 0]}}, "network.hidden[1]: should be greater than or equal to 1; found 0"),
        ({"algorithm": {"ppo": {"clipRange": {"start": 1}}}}, "algorithm.ppo.clipRange.end: is required"),
        (
            {"algorithm": {"ppo": {"clipRange": "x"}}},
            'algorithm.ppo.clipRange: should be a number or {start, end}; found "x"',
        ),
    ],
)
def test_a_mistake_is_named_by_its_path(change, mistake):
    assert mistakes(job(training=TRAINING | change)) == [f"spec.training.{mistake}"]


def test_mistakes_in_one_field_and_across_fields_are_reported_together():
    found = mistakes(job("Job", TRAINING | {"algorithm": {"a2c": {}}}, faultTolerance={"minimalPeers": 3}))
    assert [mistake.partition(":")[0] for mistake in found] == [
        "metadata.name",
        "spec.training.algorithm.a2c",
        "spec.faultTolerance.minimalPeers",
        "spec.training.algorithm",
    ]


def test_without_training_each_role_that_runs_needs_a_command():
    assert mistakes(job(training=None, learner={"command": ["x"]})) == [
        "spec.actor.command: is required, because the job has no spec.training"
    ]


def test_reserved_environment_variables_cannot_be_set():
    [mistake] = mistakes(job(actor={"env": [{"name": "ROLLCAST_TOKEN", "value": "x"}]}))
    assert mistake == "spec.actor.env[0].name: ROLLCAST_TOKEN is reserved: Rollcast sets it"


def test_actors_that_would_idle_get_a_warning():
    assert warnings(parse_job(job(actor={"replicas": 4}))) == []
    assert "some actors will idle" in warnings(parse_job(job(actor={"replicas": 5})))[0]


def test_several_learners_are_refused_where_they_cannot_work_and_get_a_warning_where_they_would_idle():
    two, own = {"replicas": 2}, TRAINING | {"algorithm": {"custom": {"name": "a:B"}}}
    assert [mistake.split(": ")[1] for mistake in mistakes(job(training=own, learner=two, encryption="curve"))] == [
        "should be 1 with training.algorithm.custom",
        "should be 1 with encryption",
    ]
    assert warnings(parse_job(job(learner=two, encryption="none"))) == []
    assert "more of them than shards (4)" in warnings(parse_job(job(learner={"replicas": 5})))[0]


def test_the_defaults_of_later_fields_never_change_either():
    training = Training.model_validate({"env": {"id": "x"}, "steps": 1, "algorithm": {"ppo": {}}})
    assert (training.network.action_scaling, training.normalize.reward_limit, training.spot_checks) == (
        "auto",
        10,
        True,
    )
