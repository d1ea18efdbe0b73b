"""A PBT sweep on real pods."""

import json
import subprocess

from e2e.helpers import policy_hash, rollcast
from tests.helpers.sweeps import sweep_document

TRAINING = {"env": {"id": "CartPole-v1"}, "steps": 4096, "evaluation": {"everySteps": 4096, "sample": True}}


def test_a_sweep_ends_as_it_does_locally_though_the_operator_and_a_trial_are_killed(namespace, admin, tmp_path):
    strategy = {"pbt": {"population": 2, "everySteps": 2048}}
    document = sweep_document(training=TRAINING, strategy=strategy, parallelism=2, seed=6)
    (file := tmp_path / "sweep.json").write_text(json.dumps(document))
    rollcast(namespace, "submit", file)
    namespace.until(lambda: namespace.get("pods", "sweep-0-1-learner-0-1"), "a learner")
    namespace.kubectl("delete", "pod", "sweep-0-1-learner-0-1", "--wait=false")
    namespace.until(lambda: namespace.get("trainingsweeps", "sweep")["status"]["stage"] == 1, "the fork")
    admin.kubectl("delete", "pods", "--all", "--force", "--grace-period=0")
    subprocess.run(["rollcast", "run", file, "--out", tmp_path / "local", "--set=parallelism=1", "--debug"], check=True)
    namespace.kubectl("wait", "--for=condition=Succeeded", "--timeout=600s", "trainingsweep/sweep")

    rollcast(namespace, "fetch", "sweep", "--out", tmp_path / "fetched")
    local, fetched = (json.loads((tmp_path / name / "summary.json").read_text()) for name in ("local", "fetched"))
    assert fetched == local and fetched["reproducible"] and fetched["best"]["parent"]
    assert policy_hash(tmp_path / "fetched") == policy_hash(tmp_path / "local")
    assert (tmp_path / "fetched/job.yaml").read_text() == (tmp_path / "local/job.yaml").read_text()
    assert f"{local['best']['name']} is the best trial" in rollcast(namespace, "status", "sweep")
    admin.kubectl("rollout", "status", "deployments", "--timeout=240s")
