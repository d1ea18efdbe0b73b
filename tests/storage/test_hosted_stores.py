"""`storage.url` within the documented permissions, and within the limits of R2 and GCS."""

from contextlib import ExitStack, closing

import pytest
from botocore.exceptions import NoCredentialsError

from rollcast.errors import UnfixableError
from rollcast.storage import bucket as bucket_module
from rollcast.storage.bucket import Bucket
from rollcast.storage.bucket_lease import BucketLease
from rollcast.storage.checkpoints import save_checkpoint
from rollcast.storage.fence import Fence
from rollcast.storage.increments import Uploaded
from rollcast.storage.mirror import Mirror
from tests.helpers.reference import DQN, train, walk_training
from tests.helpers.system import wait_until
from tests.storage.strict_store import StrictStore

URL = "s3://team/runs/bucket-sort"


@pytest.fixture
def store(monkeypatch):
    store = StrictStore("runs/bucket-sort/")
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{store.server_port}", "EC2_METADATA_DISABLED": "true"}
    for name, value in (settings | {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield store
    store.shutdown()
    assert store.refusals == []


@pytest.fixture
def learner(store, tmp_path):
    """Opens a mirror on a new disk, as each incarnation of a learner without a claim does."""
    with ExitStack() as stack:

        def learner(incarnation, training):
            fence = Fence.acquire(tmp_path / str(incarnation), "run", incarnation)
            mirror = stack.enter_context(closing(Mirror(URL, fence, "run", incarnation, pytest.fail)))
            mirror.open(training)
            return mirror, fence

        for incarnation in "12":
            (tmp_path / incarnation).mkdir()
        yield learner


def upload(mirror, *, final=False):
    mirror.request(final=final)
    wait_until(lambda: mirror.up_to_date, "the upload")


def test_a_run_starts_uploads_its_rows_once_and_resumes_with_one_download_of_each_file(store, learner):
    state = train(walk_training(algorithm=DQN), rounds=1)
    mirror, fence = learner(1, state.training)
    save_checkpoint(fence, state.to_checkpoint(), keep=1)
    rows = [b'{"steps":%d,"padding":"%s"}\n' % (steps, b"x" * 10_000) for steps in range(1, 111)]
    for count in range(100, 111):
        fence.write("metrics.jsonl", b"".join(rows[:count]))
        upload(mirror)
    assert store.uploaded_bytes < 1.2 * len(b"".join(rows))

    mirror, fence = learner(2, state.training)
    assert (fence.folder / "metrics.jsonl").read_bytes() == b"".join(rows)
    assert {count for key, count in store.downloads.items() if key.endswith(".safetensors")} == {1}
    upload(mirror, final=True)
    assert (Bucket(URL).read("metrics.jsonl"), Bucket(URL).names("increments")) == (b"".join(rows), [])


def test_writes_to_one_key_are_spaced_out(store):
    lease = BucketLease(Bucket(URL), "run", 1)
    lease.acquire()
    for name, data in [("a", b"1"), ("b", b"2"), ("a", b"3")]:
        lease.write(name, data)
    assert Bucket(URL).read("a") == b"3"


def test_a_large_file_is_copied_in_one_request(store):
    store.objects["runs/bucket-sort/draft"] = bytes(151 * 2**20)
    Bucket(URL).copy("draft", "final", 151 * 2**20)
    assert len(store.objects["runs/bucket-sort/final"]) == 151 * 2**20


def test_a_missing_file_is_not_taken_for_a_missing_bucket_or_for_bad_credentials(store):
    with pytest.raises(FileNotFoundError):
        Bucket(URL).read("policy.safetensors")
    with pytest.raises(FileNotFoundError):
        Bucket(URL).copy("draft", "final")


def test_credentials_that_come_late_are_asked_for_again(store, monkeypatch):
    monkeypatch.setattr(bucket_module, "_CREDENTIAL_PAUSES", (0, 0))

    def failing(times):
        errors = [NoCredentialsError()] * times

        def request(_):
            if errors:
                raise errors.pop()
            return "answer"

        return request

    assert Bucket(URL)._call("file", failing(2)) == "answer"
    with pytest.raises(UnfixableError, match="Unable to locate credentials"):
        Bucket(URL)._call("file", failing(3))


def test_a_file_whose_start_has_changed_is_sent_whole():
    uploaded = Uploaded.whole(data := b"a" * 100_000)
    assert uploaded.increment_to(data + b"new") == b"new"
    assert uploaded.increment_to(b"b" + data) is None
    assert uploaded.increment_to(data * 2) is None
