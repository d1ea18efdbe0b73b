"""The contract that Redis and the embedded registry both keep."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from rollcast import SessionType
from rollcast.messaging.directory import Directory
from rollcast.messaging.registry import RegistryError, open_registry, without_password
from rollcast.messaging.security import Security
from rollcast.messaging.wire import Member
from tests.helpers.ports import free_port


@pytest.fixture
def registry(registry_url):
    registry = open_registry(registry_url)
    yield registry
    registry.close()


@pytest.fixture
def key():
    return f"../{uuid.uuid4().hex}:worker"


@pytest.mark.parametrize("name", ["worker-0", "../../a b/*", "é" * 500], ids=["plain", "path", "long"])
def test_an_entry_changes_only_from_the_value_that_was_read(registry, key, name):
    assert registry.entries(key) == {}
    assert registry.swap(key, name, None, b"one\0")
    assert not registry.swap(key, name, None, b"two")
    assert not registry.swap(key, name, b"other", None)
    assert registry.entries(key) == {name: b"one\0"}
    assert registry.entries(f"{key}s") == {}
    assert registry.swap(key, name, b"one\0", None)
    assert registry.entry(key, name) is None


def test_racing_writers_lose_no_update(registry, registry_url, key):
    def count(_):
        own, done = open_registry(registry_url), 0
        while done < 25:
            old = own.entry(key, "n")
            done += own.swap(key, "n", old, b"%d" % (int(old or 0) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    assert registry.entry(key, "n") == b"100"


def test_a_note_is_replaced_whole(registry, key):
    assert registry.read_note(key) is None
    registry.write_note(key, b"a long note")
    registry.write_note(key, b"short")
    assert registry.read_note(key) == b"short"


def test_an_older_member_neither_replaces_nor_removes_its_successor(registry, key):
    directory = Directory(registry, key, Security("token"))
    old, new = (Member("w", "worker", "tcp://127.0.0.1:1", f"i{n}", incarnation=n, started=9 - n) for n in (1, 2))
    assert directory.announce(old)
    assert directory.announce(new)
    assert not directory.announce(old)
    directory.remove(old)
    assert directory.members("worker") == [new]


def test_members_meet_through_it(new_group, registry_url):
    group = new_group(registry_url)
    master, workers = group.master_and_workers(2)
    for worker in workers:
        group.serve(worker, lambda message: message.payload + 1)
    assert [reply.payload for reply in master.broadcast("add", SessionType.TASK, payload=1)] == [2, 2]


def test_one_that_cannot_be_reached_raises_one_kind_of_error(tmp_path):
    (tmp_path / "file").touch()
    for url in (f"redis://127.0.0.1:{free_port()}", (tmp_path / "file").as_uri()):
        with pytest.raises(RegistryError):
            open_registry(url).swap("key", "name", None, b"entry")


@pytest.mark.parametrize(
    "url", ["redis://:secret@host:1", "redis://u:s@ecret@host:1", "redis://host:1?password=secret"]
)
def test_a_password_stays_out_of_logs(url):
    assert without_password(url) == "redis://host:1"
