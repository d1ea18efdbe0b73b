"""Whatever answers at a job's Redis address costs the operator a few kilobytes at most."""

import asyncio

import pytest

from rollcast.lifecycle.reports import Report, encode_report, report_key
from rollcast_operator import redis_link
from rollcast_operator.redis_link import RedisAddress, RedisLink


@pytest.mark.parametrize(
    "url", ["", "unix:///run/x", "http://a", "redis://", "redis://a:b", "redis://a/b", "rediss://a?ssl_keyfile=/etc/x"]
)
def test_only_plain_redis_urls_are_used(url):
    assert RedisAddress.parse(url) is None


def test_an_address_does_not_show_its_password():
    address = RedisAddress.parse("rediss://me:hunter%32@[fd00::1]/2")
    assert address == RedisAddress("fd00::1", 6379, True, 2, ("me", "hunter2"))
    assert "hunter" not in repr(address)


async def first_change(port, login=()):
    changed = asyncio.Event()
    link = RedisLink.open(RedisAddress("127.0.0.1", port, False, 0, login), "group", 1, changed.set)
    await asyncio.wait_for(changed.wait(), 60)
    link.close()
    return link


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (b"$9999999999\r\n" + b"x" * 100_000, "its answer is not Redis's, or too long"),
        (b"*9999999999\r\n", "its answer is not Redis's, or too long"),
        (b"HTTP/1.1 200 private words\r\n", "its answer is not Redis's, or too long"),
        (b"+" + b"x" * 100_000, "the connection failed"),
        (b"$private words\r\n", "the connection failed"),
        (b"-ERR private words\r\n", "it refused AUTH"),
    ],
    ids=lambda value: repr(value[:14]),
)
def test_a_reply_that_is_too_long_or_not_redis_is_dropped_unread(monkeypatch, reply, why):
    monkeypatch.setattr(redis_link, "UNREACHABLE_AFTER_SECONDS", 0)

    async def answer(reader, writer):
        writer.write(reply)
        await asyncio.gather(reader.read(), return_exceptions=True)
        writer.close()

    async def listen():
        async with await asyncio.start_server(answer, "127.0.0.1") as server:
            return await first_change(server.sockets[0].getsockname()[1], ("password",))

    assert asyncio.run(listen()).blocked.message == f"the operator cannot use the job's Redis: {why}"


def test_a_huge_value_in_a_real_redis_is_not_fetched_and_is_no_report(own_redis):
    key = report_key("group")

    async def listen():
        waiting = asyncio.create_task(first_change(own_redis.port))
        while "cmdstat_getrange" not in own_redis.client.info("commandstats"):
            await asyncio.sleep(0.02)
        own_redis.client.set(key, encode_report(Report(incarnation=2)))
        return await waiting

    own_redis.client.set(key, encode_report(Report(incarnation=1)) + b" " * 20_000_000)
    assert asyncio.run(listen()).report.incarnation == 2
    assert own_redis.client.info("stats")["total_net_output_bytes"] < 10_000_000


def test_a_full_redis_is_named_at_once(own_redis):
    own_redis.client.config_set("maxmemory", 1)
    blocked = asyncio.run(first_change(own_redis.port)).blocked
    assert (blocked.reason, "it is full" in blocked.message) == ("RedisRefusesWrites", True)


def test_a_learner_whose_report_no_longer_changes_is_passed_on_as_stalled(monkeypatch, own_redis):
    monkeypatch.setattr(redis_link, "STALL_SECONDS", 1)

    async def listen():
        link = RedisLink.open(RedisAddress("127.0.0.1", own_redis.port, False, 0, ()), "group", 3600, lambda: None)
        while not (link.report and link.report.stalled_seconds):
            await asyncio.sleep(0.02)
        link.close()
        return link.report

    own_redis.client.set(report_key("group"), encode_report(Report(incarnation=1, number=7)))
    assert asyncio.run(asyncio.wait_for(listen(), 60)).number == 7
