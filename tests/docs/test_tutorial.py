"""The tutorial's commands run, and print what it says that they print."""

import re
import shlex
import signal
import subprocess
import sys

import pytest

from benchmarks.local_run import ROLLCAST
from rollcast.spec.loader import load_job
from tests.helpers.docs import blocks
from tests.helpers.system import ROOT, wait_until

PROGRAMS = {"rollcast": ROLLCAST, "python": sys.executable}
TIMING_DEPENDENT = r"[\d,]+/[\d,]+ steps|waiting|\^C|(warning: )?t\d+-seed\d+(:| \()|\.\.\."


def local_commands():
    """Each command before the part about a cluster, with the output that is shown for it."""
    text = (ROOT / "docs/tutorial.md").read_text().partition("## Run on a cluster")[0]
    for block in re.findall("(?s)```console\n(.*?)```", text):
        for command, output in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", block):
            yield shlex.split(command), output


def stable_lines(output):
    """The lines of some output without their numbers, leaving out progress lines, which depend on timing."""
    lines = [line for line in output.splitlines() if not re.match(TIMING_DEPENDENT, line)]
    return [re.sub(r"[0-9a-f]{64}|-?\d[\d,.]*", "N", line) for line in lines]


def run(words, cwd, *, interrupt):
    command = [PROGRAMS.get(words[0], words[0]), *words[1:]]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = ""
        if interrupt:
            while "Network:" not in output and (line := process.stdout.readline()):
                output += line
            folder = cwd / words[words.index("--out") + 1]
            wait_until(lambda: any(folder.glob("checkpoints/*.safetensors")), "a checkpoint", timeout=120)
            process.send_signal(signal.SIGINT)
        output += process.stdout.read()
    assert process.returncode == (130 if interrupt else 0), output
    return output


@pytest.mark.integration
def test_the_local_part_leads_from_init_to_a_deployed_policy(tmp_path):
    cwd = tmp_path
    for words, shown in local_commands():
        if words[0] == "cd":
            cwd /= words[1]
            (cwd / "steer.py").write_text(blocks("tutorial.md", "python")[0])
        else:
            printed = run(words, cwd, interrupt="^C" in shown).replace(str(tmp_path), "/home/you")
            assert stable_lines(printed) == stable_lines(shown), words

    (tmp_path / "shown.yaml").write_text(blocks("tutorial.md", "yaml")[0])
    assert load_job(tmp_path / "shown.yaml") == load_job(cwd / "job.yaml")
    first, second = (cwd / "runs" / name / "policy.safetensors" for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()
    assert printed == shown == "velocity: [ 1. -1.]\n"
