"""`rollcast submit`, `status`, `logs` and `fetch`, as far as they go without a kubelet."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest
import typer

from rollcast.cli.watching import watch_until_done
from rollcast.kube.fetch import source_of
from rollcast.kube.fetch_code import save_code
from rollcast.kube.folder_copy import FolderCopy
from rollcast.kube.kubectl import Kubectl
from rollcast.kube.run_pods import temporary_pod, visible_files
from rollcast.lifecycle.reports import Report, encode_report
from rollcast.spec import labels
from tests.cluster.client import ROOT, custom_program_spec, training_job
from tests.cluster.namespace import INITIAL_PODS, TRAINING
from tests.cluster.pod_statuses import exited, running, set_pod_status

pytestmark = pytest.mark.usefixtures("operator")

CARTPOLE = str(ROOT / "examples/cartpole.yaml")


@pytest.fixture
def rollcast(namespace, tmp_path):
    def run(*arguments, code=0, program=("rollcast",), **environment):
        environment = (
            namespace.environment
            | {"PATH": f"{Path(sys.executable).parent}:{namespace.environment['PATH']}"}
            | environment
        )
        command = [*program, *arguments, "-n", namespace.namespace]
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if code else done.stdout

    return run


def test_a_sweep_over_seeds(rollcast, namespace):
    for seed, program in ((1, ["rollcast"]), (2, ["kubectl", "rollcast"])):
        changes = f"--set=metadata.name=seed-{seed}", f"--set=spec.training.seed={seed}"
        assert f"submitted seed-{seed}" in rollcast("submit", CARTPOLE, *changes, "--context=test", program=program)
    seeds = {name: job["spec"]["training"]["seed"] for name, job in namespace.find("trainingjobs").items()}
    assert seeds == {"seed-1": 1, "seed-2": 2}
    assert "a job named seed-2 exists" in rollcast("submit", CARTPOLE, *changes, code=1)
    assert "spec.training.seed" in rollcast("submit", CARTPOLE, "--set=spec.training.seed=-1", code=2)
    namespace.wait_status("seed-1", phase="Pending")
    assert "steps         0 of 100,000" in rollcast("status", "seed-1")


def test_the_status_of_a_failed_job_has_its_error_as_plain_text(rollcast, namespace, tmp_path):
    namespace.submit(custom_program_spec(actors=0))
    namespace.wait_pods("redis-1", "learner-0-1")
    set_pod_status(namespace, "job-learner-0-1", exited(64, "[bold]no such\x1b[2J file"))
    status = namespace.wait_status(phase="Failed")
    assert rollcast("status", "job").splitlines()[:2] == [
        "job: Failed (NotRestartable)",
        "  job-learner-0 exited with code 64: [bold]no such [2J file",
    ]
    assert json.loads(rollcast("status", "job", "--json")) == status
    assert "actor-7 has no pod" in rollcast("logs", "job", "-c", "actor-7", code=1)
    rollcast("fetch", "job")
    assert json.loads((tmp_path / "runs/job/status.json").read_text()) == status
    assert rollcast("fetch", "job") == "updated 0 files in runs/job\n"
    assert "runs exists" in rollcast("fetch", "job", "--out=runs", code=2)

    assert rollcast("list").splitlines()[1].split()[:5] == ["job", "Failed", "(NotRestartable)", "-", "0/0"]
    assert rollcast("retry", "job") == "job runs again\n"
    namespace.until(lambda: namespace.get("pods", "job-learner-0-2"), "a new learner")
    assert "job has not failed: it is pending" in rollcast("retry", "job", code=1)
    set_pod_status(namespace, "job-learner-0-2", exited(64))
    assert namespace.wait_status(phase="Failed")["components"]["job-learner-0"]["incarnation"] == 2


def test_a_refused_submit_leaves_the_code_of_a_running_job_alone(rollcast, namespace, tmp_path):
    def submit(source, *options, code=0):
        config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mine"}, "data": {"a.py": source}}
        job = training_job("job", custom_program_spec(code={"configMap": "mine"}))
        (tmp_path / "job.yaml").write_text(f"{json.dumps(config_map)}\n---\n{json.dumps(job)}")
        return rollcast("submit", "job.yaml", *options, code=code)

    submit("first")
    assert "a job named job exists" in submit("second", code=1)
    assert "job is using the ConfigMap mine" in submit("second", "--set=metadata.name=other", code=1)
    assert namespace.get("configmaps", "mine")["data"] == {"a.py": "first"}


def test_jobs_with_generated_names_share_a_bundle_that_goes_with_the_last(rollcast, namespace, tmp_path):
    (project := tmp_path / "project/package").mkdir(parents=True)
    (project / "data").write_bytes(data := os.urandom(10_500_000))
    job = training_job("", custom_program_spec(actors=0)) | {"metadata": {"generateName": "trial-"}}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    for _ in range(2):
        assert "sending 1 file in 10,5" in rollcast("submit", "job.yaml", "--code=project")
    first, second = namespace.find("trainingjobs")
    assert re.fullmatch("trial-[a-z0-9]{5}", first)
    [pod] = [
        pod for name, pod in namespace.wait_pods("redis-1", "learner-0-1", name=second).items() if "learner" in name
    ]
    mounted = [source["configMap"]["name"] for source in pod["spec"]["volumes"][-1]["projected"]["sources"]]
    assert len(mounted) == namespace.count("configmaps") == 11
    namespace.kubectl("delete", "tj", first, "--cascade=foreground")
    rollcast("fetch", second, "--out=copy")
    assert (tmp_path / "copy/code/package/data").read_bytes() == data
    namespace.delete("trainingjobs", second)
    namespace.until(lambda: namespace.count("configmaps") == 0, "the bundle to go")


def test_a_reader_that_does_not_start_leaves_nothing_behind(rollcast, namespace, tmp_path):
    namespace.submit(custom_program_spec(storage={}, suspend=True), annotations={labels.PREPARE_STORAGE: "true"})
    namespace.until(lambda: namespace.count("persistentvolumeclaims"), "the claim")
    assert "did not start" in rollcast("fetch", "job", "--timeout=1", "--out=copy", code=1)
    assert (namespace.find("pods"), list(tmp_path.iterdir())) == ({}, [])


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_spare_actor_makes_way_for_a_reader_and_comes_back(namespace, monkeypatch, is_deleted):
    namespace.set_quota(pods=4)
    namespace.submit(custom_program_spec(storage={}, suspend=True), "old", annotations={labels.PREPARE_STORAGE: "true"})
    namespace.until(lambda: namespace.count("persistentvolumeclaims"), "the claim")
    reader = json.loads(namespace.status("old")["readerPod"])
    if is_deleted:
        namespace.delete("trainingjobs", "old")
    namespace.submit(custom_program_spec(actors=9))
    namespace.wait_pods(*INITIAL_PODS)
    monkeypatch.setenv("KUBECONFIG", namespace.kubeconfig)
    warnings = []

    def read():
        with temporary_pod(Kubectl(namespace.namespace, None, warnings.append), "old", reader, timeout=120):
            return len(namespace.pods())

    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read)
        [pod] = namespace.until(lambda: [name for name in namespace.find("pods") if "fetch" in name], "the reader")
        set_pod_status(namespace, pod, running())
    assert reading.result() == 3
    assert [text.startswith("a quota is full") for text in warnings] == [True]
    namespace.until(lambda: len(namespace.pods()) == 4, "the spare actor")
    holders = [*namespace.find("trainingjobs").values(), *namespace.find("persistentvolumeclaims").values()]
    assert not any(labels.ROOM_WANTED in one["metadata"].get("annotations", {}) for one in holders)


def end_learner(namespace, code, **progress):
    namespace.until(lambda: namespace.get("pods", "job-learner-0-1"), "the learner")
    report = encode_report(Report(incarnation=1, started=True, **progress)).decode()
    set_pod_status(namespace, "job-learner-0-1", exited(code, report))


def test_a_claim_that_has_expired_is_named_at_once(rollcast, namespace):
    namespace.submit(TRAINING | {"storage": {"ttlSeconds": 0}})
    end_learner(namespace, 64, steps=512)
    claim = namespace.wait_status(phase="Failed")["storage"]["claimName"]
    namespace.until(lambda: not namespace.get("persistentvolumeclaims", claim), "the claim to expire")
    assert f"the claim {claim}, with the checkpoints of job, has been deleted" in rollcast("retry", "job", code=1)
    assert f"the claim {claim}, for the run folder," in rollcast("fetch", "job", code=1)


@pytest.mark.parametrize(
    ("goal", "field"),
    [({"stopAtSteps": 512}, "stopAtSteps"), ({"evaluation": {"everySteps": 512, "stopAtReturn": 9}}, "stopAtReturn")],
)
def test_a_job_that_stopped_early_on_purpose_is_not_retried(rollcast, namespace, goal, field):
    namespace.submit({"training": TRAINING["training"] | goal})
    end_learner(namespace, 0, steps=512, eval_return=9)
    namespace.wait_status(phase="Succeeded")
    assert f"job has succeeded by reaching its {field}" in rollcast("retry", "job", code=1)


@pytest.mark.parametrize(("exit_code", "words"), [(0, "Succeeded: 512 steps"), (64, "job failed (NotRestartable)")])
def test_watch_tells_how_a_job_ended_that_is_deleted_at_once(namespace, monkeypatch, capsys, exit_code, words):
    created = namespace.submit(TRAINING | {"ttlSecondsAfterFinished": 0})
    end_learner(namespace, exit_code, steps=512)
    namespace.until(lambda: not namespace.get("trainingjobs", "job"), "the job to go")
    monkeypatch.setenv("KUBECONFIG", namespace.kubeconfig)
    with pytest.raises(typer.Exit) if exit_code else nullcontext():
        watch_until_done(Kubectl(namespace.namespace, None), created)
    assert words in "".join(capsys.readouterr())


def test_a_fetch_replaces_the_code_of_an_earlier_job_with_the_same_storage(rollcast, namespace, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", namespace.kubeconfig)
    job = training_job("", custom_program_spec(suspend=True)) | {"metadata": {"generateName": "unused-"}}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    code, warnings = tmp_path / "copy/code", []

    def save(spec):
        save_code(Kubectl(namespace.namespace, None, warnings.append), spec, FolderCopy(code.parent, "here"))
        return {name: (code / name).read_text() for name in visible_files(code)}

    def submit(version, name):
        (script := tmp_path / version / name).parent.mkdir(parents=True)
        script.write_text(version)
        script.chmod(0o755)
        output = rollcast("submit", "job.yaml", f"--code={version}", f"--set=metadata.generateName={version}-")
        return namespace.get("trainingjobs", re.search(rf"submitted ({version}-\w{{5}}) ", output)[1])["spec"]

    assert save(submit("one", "sim/run.py")) == {"sim/run.py": "one"}
    (code / "notes").write_text("mine")
    assert save(submit("two", "sim")) == {"sim": "two", "notes": "mine"}
    assert (os.access(code / "sim", os.X_OK), warnings) == (True, [])
    save({"code": {"configMap": "gone"}})
    assert warnings == ["the job's code has not been copied: there is no ConfigMap gone"]


def test_a_deleted_job_is_still_looked_for_at_its_storage_url(namespace, monkeypatch):
    namespace.submit(TRAINING | {"storage": {"url": "s3://runs/mine"}})
    namespace.wait_pods(*INITIAL_PODS)
    namespace.kubectl("delete", "tj", "job", "--cascade=foreground")
    monkeypatch.setenv("KUBECONFIG", namespace.kubeconfig)
    assert source_of(Kubectl(namespace.namespace, None), "job", None).url == "s3://runs/mine"


def test_what_is_missing_is_named(rollcast):
    assert "there is no TrainingJob nothing in the namespace" in rollcast("status", "nothing", code=1)
    assert "nor a claim that one left" in rollcast("fetch", "nothing", code=1)
    assert "elsewhere" in rollcast("logs", "job", "--context=elsewhere", code=1)
    assert "kubectl is not on PATH" in rollcast("status", "job", code=1, PATH=str(Path(sys.executable).parent))
