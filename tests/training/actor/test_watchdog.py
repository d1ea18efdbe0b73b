import subprocess
import sys

# Many short waits, which together pass both the limit and its fallback timer.
WAITS = """
import time
from rollcast.lifecycle.reports import Report
from rollcast.training.actor.watchdog import Watchdog

watchdog = Watchdog.start(Report(incarnation=1))
with watchdog.limit(2, "a rollout"):
    for _ in range(25):
        with watchdog.paused():
            time.sleep(0.2)
    print("still here", flush=True)
    time.sleep(3600)
"""


def test_time_spent_waiting_for_the_learner_does_not_count_and_the_rest_does():
    done = subprocess.run([sys.executable, "-c", WAITS], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.returncode) == ("still here\n", 1)
