import pytest

from rollcast.lifecycle.reports import ExitRecord
from rollcast.messaging.peers import PeerTable
from rollcast.messaging.settings import RejoinPolicy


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
    roster = PeerTable({"actor": expected}, RejoinPolicy())
    roster.endings = {f"actor-{index}": ExitRecord(incarnation=1, final=True, actor_index=index) for index in gone}
    assert bool(roster.awaited(job_actors=3)) is waits
