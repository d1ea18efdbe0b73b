"""The handshake between releases: against the real code of 0.1.0, and against a later protocol."""

import json
import logging
import subprocess
import sys
from contextlib import closing

import msgspec
import pytest

from rollcast import Message, MinimalPeersError, ProtocolMismatchError, SessionType, ZmqDriver
from rollcast.messaging import legacy, wire
from rollcast.messaging.codec import Packer
from rollcast.messaging.compatibility import GRACE_SECONDS
from rollcast.messaging.security import Security
from rollcast.messaging.transport import Transport
from rollcast.version import __version__
from tests.helpers.releases import released_environment
from tests.helpers.system import wait_until
from tests.messaging.raw_peer import listed_member

OURS = f"Rollcast {__version__} (protocol {wire.PROTOCOL_VERSION})"
NEXT_PROTOCOL = wire.PROTOCOL_VERSION + 1
REMEDY = "Run every component from one image"
MASTER = {"component_type": "master", "expected_peers": {"worker": 1}}


@pytest.fixture(params=["released", "future"])
def other(request):
    """The options that start a peer with another protocol, and the words for its release."""
    if request.param == "released":
        return {"env": released_environment()}, "Rollcast 0.1.0 (protocol 1)"
    return {"pretend": [NEXT_PROTOCOL, "9.9.9"]}, f"Rollcast 9.9.9 (protocol {NEXT_PROTOCOL})"


def names_both(text, theirs):
    return OURS in text and theirs in text and REMEDY in text


def test_a_worker_exits_with_64_and_both_sides_name_both_releases(group, other):
    options, theirs = other
    master, worker = group.spawn("master-0", **MASTER, **options), group.spawn("worker-0")
    code, log = worker.outcome()
    assert code == 64
    assert log[-1].startswith(f"ProtocolMismatchError: worker-0 runs {OURS}, but master-0 runs {theirs}")
    assert names_both(master.logged(REMEDY), theirs)
    assert master.lines == worker.lines == []


def test_a_master_whose_workers_all_have_another_protocol_gives_up(group, other):
    options, theirs = other
    workers = [group.spawn(f"worker-{index}", **options) for index in range(2)]
    with pytest.raises(ProtocolMismatchError) as raised:
        group.proxy("master", {"worker": 2})
    assert names_both(str(raised.value), theirs)
    assert names_both(next(w for w in workers if w.name in str(raised.value)).logged(REMEDY), theirs)
    assert [worker.lines for worker in workers] == [[], []]


def test_a_peer_that_does_not_look_for_us_is_recognized_too(group, other):
    options, theirs = other
    server = group.spawn("master-0", component_type="master", expected_peers={}, **options).joined()
    with pytest.raises(ProtocolMismatchError) as raised:
        group.proxy("worker", {"master": 1})
    assert names_both(str(raised.value), theirs)
    assert names_both(server.logged(REMEDY), theirs)
    assert server.process.poll() is None


def test_a_stray_worker_is_logged_once_and_disturbs_nothing(group, other, caplog):
    options, theirs = other
    master, [worker] = group.master_and_workers(1)
    group.serve(worker, lambda message: message.payload)
    stray = group.spawn("stray", **options)
    wait_until(lambda: master.refusals, "the refusal")
    assert master.poll(2 * GRACE_SECONDS) is None
    assert [reply.payload for reply in master.broadcast("t", SessionType.TASK, payload=7)] == [7]
    assert names_both(master.refusals["stray"], theirs)
    [record] = [record for record in caplog.records if "stray" in record.getMessage()]
    assert (record.levelno, names_both(record.getMessage(), theirs)) == (logging.WARNING, True)
    assert names_both(stray.logged(REMEDY), theirs)
    assert stray.lines == []


def test_a_stray_worker_of_ours_does_not_disturb_a_group_of_another_protocol(group, other):
    options, _ = other
    members = [group.spawn("master-0", **MASTER, **options), group.spawn("worker-0", **options)]
    for member in members:
        member.joined()
    assert group.spawn("stray").outcome()[0] == 64
    group.spawn("worker-1", **options).joined()
    assert [(member.process.poll(), member.received) for member in members] == [(None, [])] * 2


def test_a_worker_gives_up_when_its_master_is_replaced_by_another_protocol(group, other):
    options, theirs = other
    first, worker = group.spawn("master-0", **MASTER), group.spawn("worker-0")
    worker.joined()
    first.kill()
    group.spawn("master-0", **MASTER, **options)
    code, log = worker.outcome()
    assert (code, names_both(log[-1], theirs)) == (64, True)


def test_a_master_waits_for_its_lost_worker_despite_a_stray_and_then_mentions_the_stray(group, other):
    options, theirs = other
    worker = group.spawn("worker-0")
    master = group.proxy("master", {"worker": 1}, enable_rejoin=True, timeout_for_minimal_peer_number=3)
    group.spawn("stray", **options)
    wait_until(lambda: master.refusals, "the refusal")
    worker.kill()
    with pytest.raises(MinimalPeersError) as raised:
        master.poll(60)
    assert names_both(str(raised.value), theirs)


def test_a_compatible_process_can_take_the_name_of_a_refused_one(group, other):
    master = group.proxy("master", {"worker": 0}, enable_rejoin=True)
    refused = group.spawn("worker-0", **other[0])
    wait_until(lambda: master.refusals, "the refusal")
    refused.kill()
    group.spawn("worker-0").joined()
    wait_until(master.get_peers, "the replacement")
    [reply] = master.send(Message("t", master.component_name, "worker-0", 7))
    assert (reply.payload[0], master.refusals) == (7, {})


def test_a_learner_gives_up_on_another_learner_although_it_expects_none(group, other, monkeypatch):
    options, theirs = other
    group.spawn("job-learner-1", component_type="follower", expected_peers={"leader": 0}, **options)
    monkeypatch.setenv("ROLLCAST_ROLE", "learner")
    leader = group.proxy("leader", {"follower": 0}, enable_rejoin=True)
    with pytest.raises(ProtocolMismatchError) as raised:
        wait_until(leader.check_peers, "the refusal")
    assert names_both(str(raised.value), theirs)


def test_different_releases_with_the_same_protocol_work_together(group):
    group.spawn("worker-0", pretend=[wire.PROTOCOL_VERSION, "9.9.9"])
    master = group.proxy("master", {"worker": 1})
    [reply] = master.broadcast("t", SessionType.TASK, payload=7)
    assert (reply.payload[0], master.refusals) == (7, {})


@pytest.fixture
def transports():
    """Makes bare transports with a given token, and closes them after the test."""
    made = []
    yield lambda token: made.append(Transport.open("raw", "tcp", "127.0.0.1", Security(token), 10)) or made[-1]
    for transport in made:
        transport.close()


def test_a_later_hello_may_have_more_fields_and_the_data_behind_it_is_dropped(group, shared_redis, transports):
    master, transport = group.proxy("master", {}), transports("")
    member = listed_member(shared_redis, group, "master")
    sender = {"name": "later", "type": "worker", "address": transport.address, "instance": "raw", "new": 1}
    link = transport.dial(member.name, member.address, member.instance)
    # Spelled out, because every later release relies on exactly this form.
    link.send(msgspec.msgpack.encode([8, "raw", sender, 1, NEXT_PROTOCOL, "9.9.9", "a new field"]))
    link.send(wire.encode(wire.encode_message(Message("t", "later", member.name), "raw", Packer())[0]))

    [answer] = wait_until(lambda: (transport.watch(10), transport.receive(0))[1], "the answer")
    ours = [8, member.instance, msgspec.to_builtins(member), 1, wire.PROTOCOL_VERSION, __version__]
    assert msgspec.msgpack.decode(answer) == ours
    wait_until(lambda: sum(master.statistics().dropped.values()), "the data to be dropped")
    assert (master.poll(0), master.connections(), list(master.refusals)) == (None, set(), ["later"])


def test_a_connection_without_the_token_is_told_nothing_and_stops_nobody(group, shared_redis, transports):
    joining = group.pool.submit(group.proxy, "master", {"worker": 1}, token="right")
    wait_until(lambda: shared_redis.client.exists(f"{group.name}:master"), "the master's entry")
    member, transport = listed_member(shared_redis, group, "master"), transports("wrong")
    stranger = wire.Member("stranger", "worker", transport.address, "raw")
    link = transport.dial(member.name, member.address, member.instance)
    for packet in (wire.Hello("raw", stranger, 1, NEXT_PROTOCOL), wire.LegacyHello("raw", stranger, 1)):
        link.send(wire.encode(packet))
    assert not wait_until(lambda: transport.watch(10), "the handshake")[0][1]
    link.close()

    [entry] = shared_redis.client.hvals(f"{group.name}:master")
    assert set(json.loads(entry)["member"]) == {"name", "type", "address", "instance", "incarnation", "started"}
    assert set(json.loads(entry)) == {"member", "signature"}
    with pytest.raises(TimeoutError):
        joining.result(2 * GRACE_SECONDS)
    group.proxy("worker", {"master": 1}, token="right")
    transport.watch(0)
    assert (joining.result().refusals, transport.refused, transport.receive(0)) == ({}, 0, None)


def test_the_packets_meant_for_the_released_code_do_nothing_to_this_one(group, shared_redis, transports):
    master, transport = group.proxy("master", {}), transports("")
    member, me = listed_member(shared_redis, group, "master"), wire.Member("raw", "worker", transport.address, "raw")
    link = transport.dial(member.name, member.address, member.instance)
    data = wire.encode_message(Message("t", "raw", member.name, 7), "raw", Packer())[0]
    for packet in (*legacy.probe(me), *legacy.notice("x"), wire.Hello("raw", me, 1), legacy.stop(me, member), data):
        link.send(wire.encode(packet))
    assert (master.poll(30).payload, master.refusals) == (7, {})


def test_drivers_of_different_protocols_do_not_connect():
    program = """
import sys, time
from rollcast import Message, PeerLostError, ZmqDriver
driver = ZmqDriver("old")
print(driver.address, flush=True)
driver.connect({"new": sys.argv[1]})
try:
    while True:
        driver.send(Message("t", "old", "new"))
        time.sleep(0.02)
except PeerLostError:
    driver.close()
"""
    with closing(ZmqDriver("new", receive_timeout=0)) as driver:
        command = [sys.executable, "-c", program, driver.address]
        old = subprocess.run(command, env=released_environment(), capture_output=True, text=True, timeout=60)
        assert old.returncode == 0, old.stderr
        with pytest.raises(TimeoutError):
            next(driver.receive())
        with pytest.raises(ProtocolMismatchError) as raised:
            driver.connect({"old": old.stdout.strip()})
        assert names_both(str(raised.value), "Rollcast 0.1.0 (protocol 1)")
        with pytest.raises(ProtocolMismatchError, match=r"9\.9\.9"):
            driver.connect({"later": f"{driver.address.partition('#')[0]}#abc/{NEXT_PROTOCOL}/9.9.9"})
