"""Each row of "When things fail" in docs/messaging.md, with real processes, sockets and Redis."""

import logging
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from rollcast import Message, MinimalPeersError, PeerLostError, SessionType
from rollcast.lifecycle.reports import ExitRecord, encode_exit_records, exit_records_key
from rollcast.messaging import transport
from tests.helpers.ports import free_port
from tests.helpers.system import wait_until

TASK = SessionType.TASK
REJOIN = {"enable_rejoin": True}
CACHE = REJOIN | {"enable_message_cache_for_rejoin": True}


def await_peers(proxy, *names):
    wait_until(lambda: proxy.get_peers() == list(names), f"the peers to be {names}")


def notify(proxy, name, payload):
    proxy.isend(Message("note", proxy.component_name, name, payload))


def sources(replies):
    return [reply.source for reply in replies]


@pytest.mark.parametrize("attempt", range(3))
def test_a_broadcast_right_after_joining_reaches_every_peer(group, attempt):
    workers = [group.spawn(f"w{index}") for index in range(4)]
    group.proxy("master", {"worker": 4}).ibroadcast("note", SessionType.NOTIFICATION, payload=attempt)
    wait_until(lambda: all(worker.received for worker in workers), "the broadcast")
    assert [worker.received for worker in workers] == [[["note", attempt]]] * 4


def test_without_rejoin_a_death_during_a_call_raises_and_names_the_peer(group):
    group.spawn("steady"), group.spawn("victim", behaviour="die")
    master = group.proxy("master", {"worker": 2})
    with pytest.raises(PeerLostError, match="victim") as raised:
        master.broadcast("task", TASK)
    assert raised.value.peers == ["victim"]
    assert sources(master.broadcast("task", TASK)) == ["steady"]


def test_without_rejoin_receive_raises_when_the_only_sender_dies(group):
    worker = group.spawn("w")
    master = group.proxy("master", {"worker": 1})
    worker.kill()
    with pytest.raises(PeerLostError, match="w"):
        next(master.receive())


@pytest.mark.parametrize("behaviour", ["die", "raise"])
def test_without_rejoin_receive_raises_when_a_peer_dies_owing_a_reply(group, behaviour):
    group.spawn("steady"), group.spawn("victim", behaviour=behaviour)
    master = group.proxy("master", {"worker": 2})
    master.iscatter("task", TASK, [("victim", None)])
    with pytest.raises(PeerLostError, match="victim"):
        next(master.receive(timeout=60))


def test_receive_by_id_can_be_called_again_after_a_loss_and_a_timeout(group):
    group.spawn("victim", behaviour="die")
    joining = group.pool.submit(group.proxy, "worker", {"master": 1})
    master, slow = group.proxy("master", {"worker": 2}, **REJOIN), joining.result()
    ids = master.ibroadcast("task", TASK)
    await_peers(master, slow.component_name)
    with pytest.raises(TimeoutError):
        master.receive_by_id(ids, timeout=1)
    slow.reply(next(slow.receive()))
    replies = master.receive_by_id(ids)
    assert (sources(replies), replies.missing) == ([slow.component_name], ["victim"])


@pytest.mark.parametrize("holder", ["dead", "unknown"])
def test_a_request_that_is_forwarded_to_an_absent_peer_is_missing(group, holder):
    dead = group.spawn("dead", expected_peers={}, component_type="last").joined()
    middle = group.proxy("middle", {"last": 1}, **REJOIN)
    first = group.proxy("first", {"middle": 1, "last": 0}, **REJOIN)
    await_peers(first, middle.component_name, "dead")
    call = group.pool.submit(first.broadcast, "t", TASK, component_type="middle")
    request = next(middle.receive())
    dead.kill()
    await_peers(first, middle.component_name), await_peers(middle)
    middle.forward(request, holder)
    assert call.result(60).missing == [holder]


@pytest.mark.parametrize("behaviour", ["die", "raise"])
def test_with_the_cache_only_the_task_in_hand_is_repeated_when_replies_are_read_by_receive(group, behaviour):
    victim = group.spawn("w", behaviour=behaviour)
    master = group.proxy("master", {"worker": 1}, **CACHE)
    for tag in ("note", "answered"):
        master.ibroadcast(tag, TASK, payload=tag)
    assert next(master.receive(timeout=60)).payload == ["answered", victim.pid]
    master.ibroadcast("task", TASK, payload="task")  # Only now: SIGKILL would lose a reply that had yet to leave.
    victim.process.wait()
    replacement = group.spawn("w")
    assert next(master.receive(timeout=60)).payload == ["task", replacement.pid]
    assert wait_until(lambda: replacement.received, "its output") == [["task", "task"]]


def test_with_rejoin_the_call_returns_the_other_replies(group):
    group.spawn("steady"), group.spawn("victim", behaviour="die")
    replies = group.proxy("master", {"worker": 2}, fault_tolerant=True).broadcast("task", TASK)
    assert (sources(replies), replies.missing) == (["steady"], ["victim"])


@pytest.mark.parametrize("blocking", [True, False])
def test_with_the_cache_the_request_goes_to_the_replacement_and_has_one_reply(group, blocking):
    steady, victim = group.spawn("steady"), group.spawn("victim", behaviour="die")
    master = group.proxy("master", {"worker": 2}, **CACHE)
    if blocking:
        call = group.pool.submit(master.broadcast, "task", TASK, payload=7)
    else:
        call = group.pool.submit(master.receive_by_id, master.ibroadcast("task", TASK, payload=7))
    victim.process.wait()
    replacement = group.spawn("victim")
    replies = call.result(60)
    assert ([reply.payload for reply in replies], replies.missing) == ([[7, steady.pid], [7, replacement.pid]], [])
    master.broadcast("sync", TASK)
    assert master.poll(0) is None
    wait_until(lambda: len(replacement.received) >= 2, "its output")
    assert replacement.received == [["task", 7], ["sync", None]]


def test_with_the_cache_the_wait_for_a_replacement_ends_at_the_minimal_peers_timeout(group):
    group.spawn("steady"), group.spawn("victim", behaviour="die")
    master = group.proxy("master", {"worker": 2}, **CACHE, timeout_for_minimal_peer_number=0.5)
    replies = master.broadcast("task", TASK)
    assert (sources(replies), replies.missing) == (["steady"], ["victim"])


def test_with_the_cache_the_wait_ends_once_the_supervisor_says_that_nobody_will_come(group, shared_redis, monkeypatch):
    group.spawn("steady")
    victim = group.spawn("victim", behaviour="die")
    monkeypatch.setenv("ROLLCAST_GROUP", group.name)
    master = group.proxy("master", {"worker": 2}, **CACHE)
    call = group.pool.submit(master.broadcast, "task", TASK)
    victim.process.wait()
    shared_redis.client.set(
        exit_records_key(group.name), encode_exit_records({"victim": ExitRecord(incarnation=1, final=True)})
    )
    assert call.result(60).missing == ["victim"]


def test_a_name_that_has_come_back_too_often_is_not_waited_for(group):
    group.spawn("steady")
    victim = group.spawn("victim", behaviour="die")
    master = group.proxy("master", {"worker": 2}, **CACHE, max_rejoin_times=1)
    call = group.pool.submit(master.broadcast, "task", TASK)
    for _ in range(2):
        victim.process.wait()
        victim = group.spawn("victim", behaviour="die")
    assert call.result(60).missing == ["victim"]


def test_removing_failed_containers_drops_the_entry_and_the_cache(group, shared_redis):
    group.spawn("steady"), group.spawn("victim", behaviour="die")
    master = group.proxy("master", {"worker": 2}, **CACHE, is_remove_failed_container=True)
    assert master.broadcast("task", TASK).missing == ["victim"]
    wait_until(lambda: shared_redis.client.hkeys(f"{group.name}:worker") == [b"steady"], "the entry to go")
    assert master.statistics().cached == 0


def test_messages_to_an_absent_peer_are_kept_in_order_and_an_overflow_is_logged_and_counted(group, caplog):
    worker = group.spawn("w")
    master = group.proxy("master", {"worker": 1}, **CACHE, max_length_for_message_cache=3)
    worker.kill()
    await_peers(master)
    with caplog.at_level(logging.WARNING):
        for number in range(5):
            notify(master, "w", number)
    assert (master.statistics().cached, master.statistics().dropped["overflow"]) == (3, 2)
    assert "the cache for w is full" in caplog.text
    replacement = group.spawn("w")
    wait_until(lambda: len(replacement.received) == 3, "the cached messages")
    assert [payload for _, payload in replacement.received] == [2, 3, 4]


def test_messages_in_flight_when_a_peer_is_killed_reach_its_replacement(group):
    worker = group.spawn("w")
    master = group.proxy("master", {"worker": 1}, **CACHE)
    worker.joined().process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, worker.pid, os.WSTOPPED)
    for number in range(20):
        notify(master, "w", number)
    worker.kill()
    replacement = group.spawn("w")
    wait_until(lambda: len(replacement.received) == 20, "the messages")
    assert [payload for _, payload in replacement.received] == list(range(20))


def test_a_frozen_peer_is_lost_then_rejoins_and_its_late_reply_is_dropped(group):
    group.spawn("steady")
    sleeper = group.spawn("sleeper", behaviour="freeze")
    master = group.proxy("master", {"worker": 2}, **REJOIN, peers_catch_lifetime=2)
    assert "sleeper" in master.broadcast("task", TASK, payload="old").missing
    sleeper.process.send_signal(signal.SIGCONT)
    await_peers(master, "sleeper", "steady")
    wait_until(lambda: master.statistics().dropped.get("late"), "the late reply")
    assert master.poll(0) is None
    assert master.statistics().rejoins >= 1


@pytest.mark.parametrize("platform", ["linux", "macos"])
def test_a_frozen_peer_is_lost_even_behind_a_message_that_fills_the_connection(group, monkeypatch, platform):
    if platform == "macos":  # There, libzmq ignores TCP_MAXRT.
        monkeypatch.setattr(transport, "_HAS_TCP_MAXRT", False)
        monkeypatch.setattr(transport.zmq, "TCP_MAXRT", transport.zmq.RCVTIMEO)
    worker = group.spawn("w")
    master = group.proxy("master", {"worker": 1}, peers_catch_lifetime=2)
    worker.joined().process.send_signal(signal.SIGSTOP)
    with pytest.raises(PeerLostError):
        master.broadcast("t", TASK, payload=np.zeros(8_000_000), timeout=60)


def test_a_peer_that_holds_the_gil_for_longer_than_the_lifetime_stays_a_member(group):
    group.spawn("w", peers_catch_lifetime=2)
    master = group.proxy("master", {"worker": 1}, peers_catch_lifetime=2)
    changes = master.changes
    assert sources(master.broadcast("busy", TASK, payload=5)) == ["w"]
    assert master.changes == changes


def test_below_the_minimal_peers_calls_wait(group):
    first, _ = group.spawn("w0"), group.spawn("w1")
    master = group.proxy("master", {"worker": 2}, **REJOIN, minimal_peers={"worker": 2})
    first.kill()
    await_peers(master, "w1")
    with pytest.raises(TimeoutError, match="1 worker alive, of the 2 needed"):
        master.broadcast("t", TASK, timeout=0.1)
    call = group.pool.submit(master.broadcast, "t", TASK)
    group.spawn("w0")
    assert sources(call.result(60)) == ["w0", "w1"]


def test_the_minimal_peers_timeout_is_an_error_to_catch_or_exit_65(group):
    master = group.spawn("m", component_type="master", expected_peers={"worker": 1}, timeout_for_minimal_peer_number=1)
    worker = group.spawn("w", timeout_for_minimal_peer_number=1)
    watcher = group.proxy("watcher", {"worker": 1}, **REJOIN, timeout_for_minimal_peer_number=1)
    master.joined()
    worker.kill()
    with pytest.raises(MinimalPeersError):
        next(watcher.receive())
    code, lines = master.outcome()
    assert code == 65
    assert lines[-1] == "MinimalPeersError: too few peers for more than 1 s: 0 worker alive, of the 1 needed"
    assert "Traceback" not in "".join(lines)


def test_in_a_job_only_the_learner_enforces_minimal_peers(group):
    in_job = {"ROLLCAST_GROUP": group.name, "ROLLCAST_ROLE": "actor"}
    patient = group.spawn("patient", env=in_job, timeout_for_minimal_peer_number=0.1)
    outsider = group.spawn("outsider", timeout_for_minimal_peer_number=1)
    with group.proxy("master", {"worker": 2}):
        patient.joined(), outsider.joined()
    assert outsider.outcome()[0] == 65
    assert sources(group.proxy("master", {"worker": 1}).broadcast("t", TASK)) == ["patient"]


def test_more_peers_than_expected_join(group):
    group.spawn("w0")
    master = group.proxy("master", {"worker": 1}, **REJOIN)
    group.spawn("w1")
    await_peers(master, "w0", "w1")
    assert sources(master.broadcast("t", TASK)) == ["w0", "w1"]


def test_of_two_processes_with_one_name_the_later_wins_and_the_older_is_told(group, shared_redis):
    older = group.spawn("w")
    master = group.proxy("master", {"worker": 1}, **REJOIN)
    newer = group.spawn("w")
    code, lines = older.outcome()
    assert (code, lines[-1]) == (64, "SupersededError: a later process has taken the name w")
    assert shared_redis.client.hkeys(f"{group.name}:worker") == [b"w"]
    await_peers(master, "w")
    assert master.broadcast("t", TASK)[0].payload[1] == newer.pid


def test_a_lower_incarnation_loses_even_if_it_starts_later(group):
    second = group.spawn("w", env={"ROLLCAST_INCARNATION": "2"})
    master = group.proxy("master", {"worker": 1}, **REJOIN)
    assert group.spawn("w", env={"ROLLCAST_INCARNATION": "1"}).outcome()[0] == 64
    assert master.broadcast("t", TASK)[0].payload[1] == second.pid


def test_a_superseded_process_that_wakes_delivers_nothing(group):
    older = group.spawn("w", behaviour="freeze")
    master = group.proxy("master", {"worker": 1}, **CACHE)
    ids = master.ibroadcast("task", TASK)
    os.waitid(os.P_PID, older.pid, os.WSTOPPED)
    newer = group.spawn("w").joined()
    older.process.send_signal(signal.SIGCONT)
    assert older.outcome()[0] == 64
    assert [reply.payload[1] for reply in master.receive_by_id(ids)] == [newer.pid]


def test_entries_left_by_an_earlier_run_are_ignored_and_cleaned(group, shared_redis):
    group.spawn("ghost", expected_peers={}).joined().kill()
    shared_redis.client.hset(f"{group.name}:worker", "foreign", '{"zmq": "tcp://127.0.0.1:1"}')
    group.spawn("w")
    assert group.proxy("master", {"worker": 1}).get_peers() == ["w"]
    wait_until(lambda: shared_redis.client.hkeys(f"{group.name}:worker") == [b"w"], "the old entries to go")


def test_traffic_goes_on_without_redis_and_members_register_again(new_group, own_redis):
    group = new_group(own_redis.url)
    group.spawn("w0")
    master = group.proxy("master", {"worker": 1}, **REJOIN)
    own_redis.kill()
    changes, latecomer = master.changes, group.spawn("w1")
    assert [sources(master.broadcast("t", TASK)) for _ in range(100)] == [["w0"]] * 100
    assert master.changes == changes
    own_redis.start()
    wait_until(lambda: own_redis.client.hlen(f"{group.name}:worker") == 2, "both workers to register")
    latecomer.joined()
    await_peers(master, "w0", "w1")


def test_traffic_goes_on_while_redis_hangs(new_group, own_redis):
    group = new_group(own_redis.url)
    group.spawn("w")
    master = group.proxy("master", {"worker": 1}, peers_catch_lifetime=2)
    own_redis.process.send_signal(signal.SIGSTOP)
    assert sources(master.broadcast("busy", TASK, payload=3)) == ["w"]


def test_in_a_job_the_retries_for_redis_have_no_limit(new_group, own_redis):
    group = new_group(own_redis.url)
    own_redis.kill()
    worker = group.spawn("w", env={"ROLLCAST_GROUP": group.name}, max_retries=0, base_retry_interval=0.01)
    worker.logged("still trying")
    own_redis.start()
    assert group.proxy("master", {"worker": 1}).get_peers() == ["w"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"redis_address": None, "max_retries": 2}, "RedisConnectionError: cannot reach Redis at redis://127.0.0.1"),
        ({"driver_type": "carrier pigeon"}, "unknown driver 'carrier pigeon'"),
        ({"minimal_peers": -1}, "minimal_peers"),
        ({"minimal_peers": {"master": 2}}, "minimal_peers"),
        ({"minimal_peers": "many"}, "minimal_peers"),
    ],
)
def test_a_proxy_that_cannot_start_exits_64_with_one_line(group, arguments, cause):
    nowhere = {"ROLLCAST_REGISTRY": f"redis://:secret@127.0.0.1:{free_port()}"}
    code, [line] = group.spawn("w", env=nowhere, **arguments).outcome()
    assert code == 64
    assert cause in line
    assert "secret" not in line


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
def test_close_flushes_to_live_peers_and_does_not_wait_for_a_dead_one(group, end):
    steady, victim = group.spawn("steady"), group.spawn("victim")
    master = group.proxy("master", {"worker": 2}, **CACHE, peers_catch_lifetime=3600 if end == signal.SIGKILL else 2)
    victim.joined().process.send_signal(end)
    for name in ("victim", "steady"):
        for _ in range(5):
            notify(master, name, np.zeros(2_000_000))
    group.pool.submit(master.close).result(60)
    wait_until(lambda: len(steady.received) == 5, "the flushed messages")
    assert steady.received == [["note", 2_000_000]] * 5


def test_a_program_that_ends_without_close_still_delivers(group):
    worker = group.spawn("w")
    program = f"""
from rollcast import Proxy, SessionType
Proxy({group.name!r}, "master", {{"worker": 1}}, redis_address={group.url!r}).ibroadcast("exit", SessionType.TASK)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
    assert worker.outcome()[0] == 0
