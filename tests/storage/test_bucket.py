"""`storage.url`, on a real S3 server."""

import json
import shutil
import threading
from contextlib import closing

import pytest

import rollcast as package
from benchmarks.faults import kill
from rollcast.errors import UnfixableError
from rollcast.kube.bundle import pack, upload
from rollcast.kube.folder_copy import FolderCopy
from rollcast.kube.upload import upload_to_bucket
from rollcast.pod.log_upload import LogUpload
from rollcast.pod.setup import unpack_code
from rollcast.storage.bucket import Bucket
from rollcast.storage.bucket_lease import BucketLease
from rollcast.storage.checkpoints import save_checkpoint
from rollcast.storage.fence import Fence, FencedError
from rollcast.storage.mirror import Mirror
from tests.helpers.reference import PRIORITIZED_DQN, final_policy, train, walk_training
from tests.helpers.s3_server import S3Server
from tests.helpers.system import ROOT, wait_until

pytestmark = [pytest.mark.integration, pytest.mark.xdist_group("s3")]


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"))
    yield server
    server.kill()


@pytest.fixture
def server(shared_server, monkeypatch):
    for name, value in shared_server.environment.items():
        monkeypatch.setenv(name, value)
    return shared_server


def test_a_run_outlives_its_disk_and_an_outage_of_the_store(server, start, throttle, rollcast, tmp_path, monkeypatch):
    training, url = (
        walk_training(algorithm=PRIORITIZED_DQN, checkpoint={"everySeconds": 0.2, "keep": 2}),
        "s3://runs/team/a",
    )
    spec, bucket = {"training": training, "storage": {"url": url}}, Bucket(url)
    run = start(spec, throttled=True, out=tmp_path / "first")
    run.wait(lambda: any(int(name[:12]) >= 256 for name in bucket.names("checkpoints")), "an upload", pause=0.2)
    kill(run, "learner-0")
    run.process.kill()
    run.process.wait()
    shutil.rmtree(run.out, ignore_errors=True)

    run = start(spec, out=tmp_path / "second")
    assert run.wait(lambda: run.resumed_at, "the resume")[0] >= 256
    server.kill()
    try:
        run.wait(lambda: "Training goes on" in run.output, "the warning")
        assert run.metrics("learner-0")["rollcast_upload_lag_seconds"] > 0
        throttle.unlink()
        run.wait(lambda: "uploading the run folder: cannot reach" in run.status["message"], "the end of training")
    finally:
        server.start()
    assert run.finish() == 0, run.output
    assert bucket.read("policy.safetensors") == final_policy(training)
    assert (run.status["reproducible"], run.status["restarts"]) == (True, {})
    local = {str(path.relative_to(run.out)) for path in run.out.glob("**/*") if path.is_file()}
    assert set(bucket.names()) == {name for name in local if not name.startswith((".", "logs", "status"))}
    steps = [json.loads(line)["steps"] for line in bucket.read("metrics.jsonl").splitlines()]
    assert steps == sorted(set(steps)) and (steps[0], steps[-1]) == (64, 3840)

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert rollcast("evaluate", url, "--json").stdout == rollcast("evaluate", run.out, "--json").stdout != ""
    assert package.load_policy(f"{url}/policy.safetensors").steps == 3840
    with pytest.raises(FileNotFoundError, match=r"s3://runs/team/a has no best\.safetensors"):
        package.load_policy(url, best=True)

    before = {name: bucket.read(name) for name in bucket.names()}
    other = start(spec | {"training": training | {"seed": 2}}, out=tmp_path / "third")
    assert (other.finish(), "cannot resume s3://runs/team/a" in other.output) == (1, True)
    assert {name: bucket.read(name) for name in bucket.names()} == before


def test_a_learner_that_is_superseded_at_any_moment_of_an_upload_changes_nothing(server, monkeypatch):
    for moment in ("write", "copy"):
        bucket, own = Bucket(f"s3://runs/{moment}"), Bucket(f"s3://runs/{moment}")
        old, new = BucketLease(own, "run", 1), BucketLease(bucket, "run", 2)
        old.acquire()
        old.write("policy", b"before")

        def late(*arguments, honest=getattr(own, moment), new=new):  # noqa: B008
            new.acquire()
            honest(*arguments)

        monkeypatch.setattr(own, moment, late)
        with pytest.raises(FencedError):
            old.write("policy", b"after")
        with pytest.raises(FencedError):
            old.remove("policy")
        with pytest.raises(FencedError):
            BucketLease(bucket, "run", 1).acquire()
        assert bucket.read("policy") == b"before"


def test_a_checkpoint_that_the_last_learner_did_not_upload_follows_at_once(server, tmp_path):
    state, fence = train(walk_training(), rounds=1), Fence.acquire(tmp_path, "run", 1)
    save_checkpoint(fence, state.to_checkpoint(), keep=1)
    with closing(Mirror("s3://runs/behind", fence, "run", 1, print)) as mirror:
        mirror.open(state.training)
        wait_until(lambda: mirror.up_to_date, "the upload")
    assert Bucket("s3://runs/behind").names("checkpoints") == ["000000000064.safetensors"]


def test_another_job_gets_the_folder_only_once_its_learner_has_ended(server):
    bucket = Bucket("s3://runs/shared")
    first, second, third = (BucketLease(bucket, name, 1) for name in ("first", "second", "third"))
    first.acquire()
    with pytest.raises(UnfixableError, match="is in use by another run, first"):
        second.acquire(pause=lambda _: first.renew())
    first.write("policy", b"first")
    second.acquire(pause=lambda _: None)
    second.release()
    third.acquire(pause=threading.Barrier(2, timeout=0).wait)  # It raises: a released folder is not waited for.
    third.write("policy", b"third")
    assert bucket.read("policy") == b"third"


def test_a_store_that_refuses_says_why(server, monkeypatch):
    with pytest.raises(UnfixableError, match="the bucket of s3://nowhere/run does not exist"):
        BucketLease(Bucket("s3://nowhere/run"), "run", 1).acquire()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    cause = "(Forbidden|The request signature .* does not match .*)"  # It depends on the version of s3fs.
    with pytest.raises(UnfixableError, match=f"cannot use s3://runs/a: {cause}; check the AWS credentials"):
        package.load_policy("s3://runs/a")


def test_a_run_in_a_bucket_is_evaluated_at_a_step_and_forked(server, rollcast, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    training, url = walk_training(algorithm=PRIORITIZED_DQN, steps=640, checkpoint={"everySteps": 300}), "s3://runs/p"
    parent = package.run({"training": training, "storage": {"url": url}}, tmp_path / "parent", debug=True)
    before = Bucket(url).versions()
    assert package.load_policy(url, at=300).value([0, 0]) == parent.policy(at=320).value([0, 0])
    assert package.load_policy(f"{url}/checkpoints/000000000320.safetensors").steps == 320
    done = rollcast("fork", url, "--at=300", "--out=fork", "--debug")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "fork/policy.safetensors").read_bytes() == final_policy(training)
    assert Bucket(url).versions() == before


def test_a_laptops_run_and_a_pods_logs_reach_the_bucket_and_a_copy_takes_only_what_is_new(server, tmp_path):
    url, run = "s3://runs/copied", tmp_path / "run"
    (run / "checkpoints").mkdir(parents=True)
    for name in ("checkpoints/1.safetensors", "metrics.jsonl", "status.json"):
        (run / name).write_text("a\n")
    upload_to_bucket(run, url)
    with pytest.raises(UnfixableError, match="already has checkpoints/1"):
        upload_to_bucket(run, url)

    def update_after(learner):
        (logs := tmp_path / learner).mkdir()
        (logs / "job-actor-0.log").write_text(f"{learner}\n")
        LogUpload(logs, url, limit=10).sync()
        (copy := FolderCopy(tmp_path / "copy", url)).from_bucket(url)
        return copy.updated

    assert update_after("first") == ["checkpoints/1.safetensors", "logs/job-actor-0.log", "metrics.jsonl"]
    assert update_after("second") == ["logs/job-actor-0.log"]
    assert (tmp_path / "copy/logs/job-actor-0.log").read_text() == "st\nsecond\n"


def test_a_large_bundle_goes_through_the_bucket(server, tmp_path):
    (tmp_path / "env.py").write_text("mine")
    upload(packed := pack(tmp_path), "s3://runs/large")
    unpack_code({"sha256": packed.sha256, "url": "s3://runs/large"}, tmp_path / "none", tmp_path / "code")
    assert (tmp_path / "code/env.py").read_text() == "mine"
