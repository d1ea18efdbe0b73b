import pytest

from rollcast.lifecycle.reports import ExitRecord
from rollcast.messaging.compatibility import GRACE_SECONDS
from rollcast.messaging.peers import PeerTable
from rollcast.messaging.settings import RejoinPolicy
from rollcast.messaging.wire import Member


@pytest.mark.parametrize(
    ("expected", "gone", "waits"),
    [
        (3, [], True),
        (3, [0, 1], True),
        (3, [0, 1, 2], False),
        (3, [0, 1, 7], True),
        (1, [0, 1], True),
        (1, [0, 1, 2], False),
    ],
)
def test_a_learner_waits_while_any_of_its_three_actors_can_still_come(expected, gone, waits):
    table = PeerTable({"actor": expected}, RejoinPolicy(), job_actors=3)
    table.exit_records = {f"actor-{index}": ExitRecord(incarnation=1, final=True, actor_index=index) for index in gone}
    assert bool(table.awaited()) is waits


def job_learner(*, live=(), lost=(), refused=(), ended=(), needed=1):
    """The table of the learner of a job with three actors, once the grace after its refusals is over."""
    table = PeerTable({"actor": needed}, RejoinPolicy(), is_job_learner=True, job_actors=3)
    members = [Member(f"job-actor-{index}", "actor", "", str(index)) for index in range(5)]
    for index in (*live, *lost):
        peer = table.peer(members[index].name)
        table.assign(peer, members[index])
        table.mark_live(peer)
        if index in lost:
            table.mark_lost(peer)
    table.exit_records = {members[i].name: ExitRecord(incarnation=1, final=True, actor_index=i) for i in ended}
    for index in refused:
        table.refuse(members[index], "the reason")
    table.review_refusals()
    assert table.mismatch is None
    table.now += GRACE_SECONDS
    table.review_refusals()
    return table


@pytest.mark.parametrize(
    ("actors", "gives_up"),
    [
        ({"refused": [0, 1]}, False),
        ({"refused": [0, 1, 2]}, True),
        ({"refused": [0, 1], "ended": [2]}, True),
        ({"refused": [0, 1], "ended": [0, 1]}, False),
        ({"refused": [0, 1], "live": [2]}, False),
        ({"refused": [0, 1], "lost": [2]}, False),
        ({"refused": [0, 1, 2], "lost": [2]}, True),
        ({"refused": [1, 2, 3, 4], "lost": [0]}, False),
        ({"refused": [0], "live": [1], "needed": 2}, False),
        ({"refused": [0, 2], "live": [1], "needed": 2}, True),
        ({"ended": [0, 1, 2]}, False),
    ],
)
def test_a_learner_gives_up_only_if_refusals_leave_too_few_actors_that_could_come(actors, gives_up):
    assert job_learner(**actors).mismatch == ("the reason" if gives_up else None)
