import enum

import pytest

from rollcast import Message, RegisterTable, SessionType, dist


class Tag(enum.Enum):
    RESULT = "result"


def table_for(event, peers):
    table = RegisterTable(lambda kind: [name for name in peers if kind in ("*", peers[name])])
    table.register_event_handler(event, "handler")
    return table


def fired(table, *messages):
    """The senders of each batch that these `source:tag` messages complete."""
    batches = []
    for text in messages:
        source, tag = text.split(":")
        table.push(Message(tag, source, "master"))
        batches += ["".join(message.source for message in batch) for _, batch in table.get()]
    return batches


PEERS = {"a": "worker", "b": "worker", "c": "worker", "e": "evaluator"}


@pytest.mark.parametrize(
    ("event", "messages", "batches"),
    [
        ("worker:done:2", "a:done b:other e:done c:done", ["ac"]),
        ("worker:done:2", "a:done a:done b:done c:done", ["ab", "ac"]),
        ("*:done:2", "a:done e:done", ["ae"]),
        ("worker:*:1", "a:x e:y b:z", ["a", "b"]),
        ("worker:done:50%", "a:done b:done c:done", ["ab"]),
        ("worker:done:1%", "a:done", ["a"]),
        ("worker:done:100%", "a:done b:done", []),
        (("worker:done:2", "evaluator:score:1", "AND"), "a:done b:done c:other e:score", ["abe"]),
        (("worker:done:2", "evaluator:score:1", "OR"), "a:done e:score b:done", ["e", "ab"]),
        ((("worker:x:1", "worker:y:1", "||"), "evaluator:z:1", "&&"), "a:y e:z", ["ae"]),
        ((("worker:x:1", "worker:y:1", "OR"), "evaluator:z:1", "AND"), "a:y e:z e:z b:x", ["ae", "be"]),
    ],
)
def test_an_event_fires_once_enough_distinct_peers_have_sent(event, messages, batches):
    assert fired(table_for(event, PEERS), *messages.split()) == batches


def test_a_handler_of_one_message_can_take_it_as_a_message_or_as_a_list():
    table = table_for("worker:done:1", PEERS)
    table.push(message := Message("done", "a", "master", payload=7))
    [(_, given)] = table.get()
    assert (given.payload, isinstance(given, Message), given == message) == (7, True, True)
    assert (list(given), isinstance(given, list), given == [message]) == ([message], True, True)


def test_a_percentage_follows_the_live_peers():
    peers = dict(PEERS)
    table = table_for("worker:done:100%", peers)
    assert fired(table, "a:done", "b:done") == []
    del peers["c"]
    assert [len(messages) for _, messages in table.get()] == [2]


def test_clear_forgets_messages_but_not_handlers():
    table = table_for("worker:done:2", PEERS)
    fired(table, "a:done")
    table.clear()
    assert fired(table, "b:done", "c:done") == ["bc"]


@pytest.mark.parametrize("event", ["worker:result:1", f"worker:{Tag.RESULT}:1"])
def test_an_enum_tag_matches_its_value_or_its_text(event):
    table = table_for(event, PEERS)
    table.push(Message(Tag.RESULT, "a", "master"))
    assert len(table.get()) == 1


@pytest.mark.parametrize("event", ["worker:done", "worker:done:0", "w:d:101%", "w:d:x", ("w:d:1", "XOR"), ("AND",), 3])
def test_a_bad_event_is_refused_when_it_is_registered(event):
    with pytest.raises(ValueError, match="found"):
        table_for(event, PEERS)


def test_dist_serves_events_with_the_instance(group):
    master, workers = group.master_and_workers(2)

    def add_up(instance, proxy, messages):
        for message in messages:
            proxy.reply(message, payload=instance.offset + sum(each.payload for each in messages))

    @dist(master, {"worker:number:100%": add_up})
    class Adder:
        def __init__(self, offset):
            self.offset = offset

    serving = group.pool.submit(Adder(100).launch)
    ids = [worker.ibroadcast("number", SessionType.TASK, payload=n) for n, worker in enumerate(workers, start=1)]
    assert [worker.receive_by_id(own)[0].payload for worker, own in zip(workers, ids, strict=True)] == [103, 103]
    master.close()
    assert serving.result(30) is None
