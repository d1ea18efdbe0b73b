"""The Proxy while nothing fails."""

import json
import logging
import subprocess
import sys

import numpy as np
import pytest

import rollcast
from rollcast import (
    CodecError,
    Message,
    NotificationSessionStage,
    Proxy,
    SessionMessage,
    SessionType,
    TaskSessionStage,
    ZmqDriver,
)

TASK = SessionType.TASK


def receive_one(proxy):
    return next(proxy.receive(is_continuous=False, timeout=30))


def message_to(source, destination, payload=None, tag="tag", **options):
    return SessionMessage(tag, source.component_name, destination.component_name, payload, **options)


def test_members_are_named_and_listed_in_redis(group, shared_redis):
    master, workers = group.master_and_workers(2)
    names = sorted(worker.component_name for worker in workers)
    assert (master.group_name, master.component_type) == (group.name, "master")
    assert all(name.startswith("worker_proxy_") for name in names)
    assert sorted(master.peers["worker"]) == sorted(master.get_peers("worker")) == names
    assert sorted(shared_redis.client.hkeys(f"{group.name}:worker")) == [name.encode() for name in names]


def test_a_type_never_comes_from_a_name_and_names_are_in_natural_order(group):
    for name in ("master-10", "master-2"):
        group.spawn(name)
    assert group.proxy("master", {"worker": 2}).peers == {"worker": ["master-2", "master-10"]}


def test_send_returns_the_reply(group):
    master, [worker] = group.master_and_workers(1)
    group.serve(worker, lambda message: (message.source, message.session_stage, message.payload * 2))
    request = message_to(master, worker, np.arange(100_000))
    [reply] = master.send(request)
    assert reply.payload[:2] == (master.component_name, TaskSessionStage.REQUEST)
    assert np.array_equal(reply.payload[2], np.arange(0, 200_000, 2))
    assert reply.payload[2].flags.writeable
    assert (reply.source, reply.tag, reply.session_id) == (worker.component_name, "tag", request.session_id)
    assert reply.session_stage is TaskSessionStage.COMPLETE


def test_plain_messages_and_notifications_get_replies_too(group):
    master, [worker] = group.master_and_workers(1)
    group.serve(worker, lambda _: "ok")
    assert master.send(Message("tag", master.component_name, worker.component_name))[0].payload == "ok"
    [reply] = master.send(message_to(master, worker, session_type=SessionType.NOTIFICATION))
    assert reply.session_stage is NotificationSessionStage.RECEIVE


@pytest.mark.parametrize("session_id", [None, "shared"])
def test_scatter_returns_replies_in_the_order_of_its_payloads(group, session_id):
    master, workers = group.master_and_workers(3)
    names = [worker.component_name for worker in workers]
    call = group.pool.submit(master.scatter, "t", TASK, list(zip(names, "abc", strict=True)), session_id=session_id)
    for worker in reversed(workers):
        message = receive_one(worker)
        worker.reply(message, payload=message.payload)
    assert [(reply.source, reply.payload) for reply in call.result()] == list(zip(names, "abc", strict=True))
    assert call.result().missing == []


def test_broadcast_can_be_for_one_type(group):
    group.spawn("w")
    group.spawn("e", component_type="evaluator")
    master = group.proxy("master", {"worker": 1, "evaluator": 1})
    assert [reply.source for reply in master.broadcast("t", TASK)] == ["w", "e"]
    assert [reply.source for reply in master.broadcast("t", TASK, component_type="evaluator")] == ["e"]
    with pytest.raises(ValueError, match="'wroker' is not among the expected peers"):
        master.broadcast("t", TASK, component_type="wroker")


def test_receive_by_id_leaves_other_messages_for_receive(group):
    master, [worker] = group.master_and_workers(1)
    first, second = master.isend(message_to(master, worker, 1)), master.isend(message_to(master, worker, 2))
    worker.isend(message_to(worker, master, "unrelated"))
    for message in (receive_one(worker), receive_one(worker)):
        worker.reply(message, payload=message.payload)
    assert [reply.payload for reply in master.receive_by_id(second)] == [2]
    assert receive_one(master).payload == "unrelated"
    assert [reply.payload for reply in master.receive_by_id(first)] == [1]


def test_a_payload_is_sent_as_it_was_at_the_call(group):
    master, [worker] = group.master_and_workers(1)
    array = np.ones(4_000_000)
    master.ibroadcast("t", TASK, payload=array)
    array[:] = 0
    assert receive_one(worker).payload.sum() == 4_000_000


def test_an_ack_is_not_the_final_reply(group):
    master, [worker] = group.master_and_workers(1)
    ids = master.isend(message_to(master, worker))
    request = receive_one(worker)
    worker.reply(request, payload="working", ack_reply=True)
    assert receive_one(master).session_stage is TaskSessionStage.RECEIVE
    with pytest.raises(TimeoutError):
        master.receive_by_id(ids, timeout=0.05)
    worker.reply(request, tag="result", payload="done")
    assert [(reply.tag, reply.payload) for reply in master.receive_by_id(ids)] == [("result", "done")]


def test_the_reply_to_a_forwarded_message_reaches_the_first_sender(group):
    last = group.proxy("last", {})
    middle = group.proxy("middle", {"last": 1})
    first = group.proxy("first", {"middle": 1})
    request = message_to(first, middle, "payload")
    call = group.pool.submit(first.send, request)
    middle.forward(receive_one(middle), last.component_name, tag="passed on")
    forwarded = receive_one(last)
    assert (forwarded.tag, forwarded.payload, forwarded.session_id) == ("passed on", "payload", request.session_id)
    last.reply(forwarded, payload="answer")
    assert [(reply.source, reply.payload) for reply in call.result(30)] == [(last.component_name, "answer")]


def test_timeouts_name_who_is_missing(group):
    master, [quick, silent] = group.master_and_workers(2)
    group.serve(quick, lambda _: None)
    with pytest.raises(TimeoutError, match=silent.component_name):
        master.broadcast("t", TASK, timeout=0.2)
    with pytest.raises(TimeoutError, match="2 of 2 nobody"):
        group.proxy("lonely", {"nobody": 2}, timeout=0.2)
    impatient = group.proxy("impatient", {"master": 1}, driver_parameters={"receive_timeout": 50})
    with pytest.raises(TimeoutError, match=master.component_name):
        next(impatient.receive())


def test_a_reply_after_the_timeout_is_not_taken_for_a_later_one(group):
    master, [worker] = group.master_and_workers(1)
    with pytest.raises(TimeoutError):
        master.scatter("t", TASK, [(worker.component_name, "old")], session_id="same", timeout=0.05)
    group.serve(worker, lambda message: message.payload)
    [reply] = master.scatter("t", TASK, [(worker.component_name, "new")], session_id="same")
    assert reply.payload == "new"
    assert master.statistics().dropped["late"] == 1


def test_a_payload_that_cannot_be_sent_sends_nothing(group):
    master, workers = group.master_and_workers(2)
    with pytest.raises(CodecError, match=r"builtins\.object"):
        master.iscatter("t", TASK, [(workers[0].component_name, 1), (workers[1].component_name, object())])
    assert master.statistics().messages == {}


def test_a_request_that_the_receiver_cannot_decode_fails_at_the_sender(group):
    group.spawn("w")
    master = group.proxy("master", {"worker": 1}, allow_pickle=True)
    with pytest.raises(CodecError, match=r"w could not decode.*both ends"):
        master.broadcast("t", TASK, payload=range(3))
    assert len(master.broadcast("t", TASK)) == 1


def test_threads_may_share_a_proxy(group):
    master, [worker] = group.master_and_workers(1)
    group.serve(worker, lambda message: message.payload)
    replies = group.pool.map(lambda number: master.send(message_to(master, worker, number))[0].payload, range(500))
    assert list(replies) == list(range(500))


def test_ipc_works_like_tcp(group):
    master, [worker] = group.master_and_workers(1, driver_parameters={"protocol": "ipc"})
    group.serve(worker, lambda _: "ok")
    assert master.send(message_to(master, worker))[0].payload == "ok"


def test_in_a_job_the_arguments_come_from_the_environment(group, monkeypatch, caplog):
    group.spawn("w", token="secret")
    job = {
        "COMPONENT_NAME": "job-learner-0",
        "ROLLCAST_GROUP": group.name,
        "ROLLCAST_ROLE": "master",
        "ROLLCAST_REGISTRY": group.url,
        "ROLLCAST_TOKEN": "secret",
        "ROLLCAST_EXPECTED_PEERS": '{"worker": 1}',
        "ROLLCAST_FAULT_TOLERANCE": json.dumps({"maxRejoinTimes": 2}),
    }
    for name, value in job.items():
        monkeypatch.setenv(name, value)
    with caplog.at_level(logging.WARNING), Proxy(max_rejoin_times=9, timeout=60) as proxy:
        assert (proxy.component_name, proxy.peers) == ("job-learner-0", {"worker": ["w"]})
    assert "max_rejoin_times=9 has no effect in a job: spec.faultTolerance.maxRejoinTimes is 2" in caplog.text


def test_drivers_work_without_a_proxy():
    sender, receiver = ZmqDriver("a"), ZmqDriver("b", receive_timeout=30_000, logger=rollcast.DummyLogger())
    sender.connect({"b": receiver.address})
    sender.send(Message("tag", "a", "b", {1: np.arange(3)}))
    sender.broadcast(Message("all", "a", "*"))
    messages = receiver.receive()
    assert next(messages).payload[1].tolist() == [0, 1, 2]
    assert next(messages).tag == "all"
    sender.close()
    receiver.close()


def test_the_public_names_import_nothing_heavy_and_a_proxy_installs_no_signal_handler(group):
    program = f"""
import signal, sys
before = [signal.getsignal(number) for number in signal.valid_signals()]
from rollcast import *
with Proxy("g", "t", {{}}, redis_address={group.url!r}):
    assert before == [signal.getsignal(number) for number in signal.valid_signals()]
print(sorted({{"torch", "gymnasium", "pydantic"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_driver_needs_no_type_and_broadcasts_to_a_topic():
    sender, receivers = ZmqDriver(), {kind: ZmqDriver(kind, receive_timeout=30_000) for kind in ("a/b", "c")}
    sender.connect({kind: receiver.address for kind, receiver in receivers.items()})
    sender.broadcast(topic="a/b", message=Message("first", "sender", "*"))
    sender.broadcast("c", Message("second", "sender", "*"))
    assert [next(receiver.receive()).tag for receiver in receivers.values()] == ["first", "second"]
    with pytest.raises(ValueError, match="no peer has the type 'd'"):
        sender.broadcast("d", Message("third", "sender", "*"))
    for driver in (sender, *receivers.values()):
        driver.close()


def test_all_roles_share_minimal_peers_and_a_timeout_of_minus_one_waits(group):
    master, [worker] = group.master_and_workers(1, enable_rejoin=True, minimal_peers={"master": 1, "worker": 1})
    assert master.peers_name == {"worker": [worker.component_name]}
    group.serve(worker, lambda message: message.payload + 1)
    [reply] = master.send(message_to(master, worker, 1), timeout=-1)
    assert reply.payload == 2
