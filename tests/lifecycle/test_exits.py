import pytest

from rollcast.lifecycle.components import Role
from rollcast.lifecycle.exits import Exit, Verdict, after_exit, backoff_seconds
from rollcast.spec.fault_tolerance import FaultTolerance

SUCCEED, FAIL, FINISH, GIVE_UP, RESTART, REPLACE = Verdict


@pytest.mark.parametrize(
    ("exit", "failures", "rejoin", "learner", "actor", "evaluator"),
    [
        (Exit(0), 5, True, SUCCEED, FINISH, FINISH),
        (Exit(64), 0, True, FAIL, GIVE_UP, GIVE_UP),
        (Exit(65), 0, True, FAIL, FAIL, FAIL),
        (Exit(1), 4, True, RESTART, RESTART, RESTART),
        (Exit(137), 0, True, RESTART, RESTART, RESTART),
        (Exit(0, out_of_memory=True), 0, True, RESTART, RESTART, RESTART),
        (Exit(1), 5, True, FAIL, GIVE_UP, GIVE_UP),
        *((Exit(code, "evicted"), 5, True, REPLACE, REPLACE, REPLACE) for code in (None, 0, 1, 64, 65)),
        (Exit(0), 0, False, SUCCEED, FINISH, FINISH),
        (Exit(1), 0, False, FAIL, FAIL, GIVE_UP),
        (Exit(0, "evicted"), 0, False, FAIL, FAIL, GIVE_UP),
    ],
)
def test_the_exit_code_table(exit, failures, rejoin, learner, actor, evaluator):
    policy = FaultTolerance(enableRejoin=rejoin)
    assert [after_exit(role, exit, failures, policy) for role in Role] == [learner, actor, evaluator]


def test_the_backoff_doubles_from_nothing_to_a_minute():
    assert [backoff_seconds(n) for n in (*range(9), 10**9)] == [0, 1, 2, 4, 8, 16, 32, 60, 60, 60]


def test_only_a_crash_is_a_components_own_fault():
    own = [Exit(1), Exit(139), Exit(137, out_of_memory=True)]
    others = [Exit(137), Exit(143), Exit(1, "evicted")]
    assert [exit.own_fault for exit in own + others] == [True] * 3 + [False] * 3
