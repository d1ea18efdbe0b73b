"""The token, encryption, IPv6, and a network that is cut."""

import os
import socket
import subprocess
import sys
import threading
import uuid
from contextlib import closing, suppress
from urllib.parse import urlsplit

import pytest

from rollcast import CodecError, Message, SessionType
from rollcast.messaging import wire
from rollcast.messaging.codec import Packer
from rollcast.messaging.security import Security
from rollcast.messaging.transport import Transport
from tests.helpers.ports import free_port
from tests.helpers.system import program, wait_until
from tests.messaging.raw_peer import listed_member


def deliver(member, security, payload, address=None):
    """Says hello and sends one message, as a proxy would, without the registry. Returns whether it connected."""
    transport = Transport.open("caller", "tcp", "127.0.0.1", security, 10)
    link = transport.dial(member.name, address or member.address, member.instance)
    link.send(wire.encode(wire.Hello("caller", wire.Member("caller", "worker", transport.address, "caller"), 1)))
    link.send(wire.encode(wire.encode_message(Message("t", "caller", member.name, payload), "caller", Packer())[0]))
    with closing(transport):
        [(_, connected), *_] = wait_until(lambda: transport.watch(10), "the handshake")
        link.close(30 if connected else 0)
    return connected


@pytest.fixture(params=["none", "curve"])
def encrypt(request, monkeypatch):
    monkeypatch.setenv("ROLLCAST_ENCRYPTION", request.param)
    return request.param == "curve"


def test_a_connection_without_the_token_delivers_nothing(group, shared_redis, encrypt):
    master = group.proxy("master", {}, token="right", enable_rejoin=True)
    member = listed_member(shared_redis, group, "master")
    for token in ("", "wrong"):
        assert not deliver(member, Security(token, encrypt), "without")
    assert not deliver(member, Security("right", not encrypt), "in the wrong mode")
    assert deliver(member, Security("right", encrypt), "with")
    assert master.poll(30).payload == "with"
    assert master.statistics().messages == {"received": 1}


def test_a_transport_that_was_never_closed_does_not_hang_the_garbage_collector():
    code = f"""
import gc
from {Transport.__module__} import Security, Transport
cycle = [Transport.open("lost", "tcp", "127.0.0.1", Security("", False), 10)]
cycle[0].dial("peer", "tcp://127.0.0.1:{free_port()}", "peer").send(b"unsent")
cycle.append(cycle)
del cycle
gc.collect()
print("collected", flush=True)
__import__("os")._exit(0)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60).stdout == b"collected\n"


def test_closing_does_not_wait_for_messages_that_a_broken_connection_left_unsent():
    transport = Transport.open("caller", "tcp", "127.0.0.1", Security(), 10)
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = transport.dial("peer", f"tcp://127.0.0.1:{server.getsockname()[1]}", "peer")
        link.send(b"unsent")
        server.accept()[0].close()
    wait_until(lambda: (link, False) in transport.watch(10), "the connection to break")
    for _ in range(5):  # The socket learns of the break in a later call.
        transport.watch(10)
        link.send(b"too late")
    closer = threading.Thread(target=transport.close, daemon=True)
    closer.start()
    wait_until(lambda: not closer.is_alive(), "the transport to close", timeout=20)


def test_a_message_above_the_limit_is_refused_by_its_sender(group):
    master = group.proxy("master", {}, max_message_bytes=1000)
    with pytest.raises(CodecError, match=r"a message of 1,0\d\d bytes is above maxMessageBytes \(1,000\)"):
        master.isend(Message("t", master.component_name, "anybody", bytes(1000)))


def test_a_member_without_the_token_cannot_join(group, encrypt):
    master = group.proxy("master", {"worker": 0}, token="right", enable_rejoin=True)
    with pytest.raises(TimeoutError, match="1 of 1 master"):
        group.proxy("worker", {"master": 1}, token="wrong", timeout=1.5)
    assert master.changes == 1
    group.spawn("w", token="right")
    wait_until(lambda: master.get_peers() == ["w"], "the worker with the token")


def test_only_curve_hides_a_payload_on_the_wire_and_the_token_is_never_there(group, shared_redis, encrypt):
    master = group.proxy("master", {}, token="the-token")
    member, seen = listed_member(shared_redis, group, "master"), bytearray()

    def copy(source, target):
        with suppress(OSError):  # The other direction has closed both.
            while data := source.recv(65536):
                seen.extend(data)
                target.sendall(data)

    def relay(listener):
        caller, _ = listener.accept()
        with caller, socket.create_connection(("127.0.0.1", urlsplit(member.address).port)) as callee:
            threading.Thread(target=copy, args=(callee, caller), daemon=True).start()
            copy(caller, callee)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        group.pool.submit(relay, listener)
        deliver(member, Security("the-token", encrypt), "the-payload", f"tcp://127.0.0.1:{listener.getsockname()[1]}")
        assert master.poll(30).payload == "the-payload"
    assert (b"the-payload" in seen) is not encrypt
    assert b"the-token" not in seen


@pytest.fixture
def far_host():
    """A network namespace at the other end of a cable, with IPv4 and IPv6. Yields its name and the two subnets."""
    ip, name = program("ip"), f"rc{uuid.uuid4().hex[:8]}"
    if subprocess.run([ip, "netns", "add", name], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("making a network namespace needs root")
    four, six = f"198.18.{os.getpid() % 250}.", f"fd00:{name[2:6]}::"
    commands = [f"link add {name} type veth peer name far netns {name}"]
    for where, device, last in (("", name, 1), (f"-n {name}", "far", 2)):
        commands += [
            f"{where} addr add {four}{last}/30 dev {device}",
            f"{where} addr add {six}{last}/64 dev {device} nodad",
            f"{where} link set {device} up",
        ]
    try:
        for command in commands:
            subprocess.run([ip, *command.split()], check=True)
        yield name, {"ipv4": four, "ipv6": six}
    finally:
        subprocess.run([ip, "link", "delete", name], capture_output=True)
        subprocess.run([ip, "netns", "delete", name], check=True)


@pytest.mark.parametrize("family", ["ipv4", "ipv6"])
def test_a_peer_that_is_cut_off_is_lost_and_rejoins(far_host, new_group, tmp_path, monkeypatch, family):
    name, subnets = far_host
    group, options = new_group(tmp_path.as_uri()), {"enable_rejoin": True, "peers_catch_lifetime": 2}
    group.spawn("w", prefix=["ip", "netns", "exec", name], env={"ROLLCAST_HOST": f"{subnets[family]}2"}, **options)
    monkeypatch.setenv("ROLLCAST_HOST", f"{subnets[family]}1")
    master = group.proxy("master", {"worker": 1}, enable_message_cache_for_rejoin=True, **options)
    assert len(master.broadcast("before", SessionType.TASK)) == 1

    # Packets vanish, and nothing is told: the link stays up.
    subprocess.run([program("tc"), "qdisc", "add", "dev", name, "root", "pfifo", "limit", "0"], check=True)
    call = group.pool.submit(master.broadcast, "during", SessionType.TASK, payload=1)
    wait_until(lambda: master.get_peers() == [], "the peer to be lost")
    subprocess.run(["tc", "qdisc", "delete", "dev", name, "root"], check=True)
    assert [reply.payload[0] for reply in call.result(60)] == [1]
