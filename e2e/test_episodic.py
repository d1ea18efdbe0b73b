"""The episodic kit's example."""

import re

from e2e.helpers import image, rollcast
from tests.cluster.client import ROOT


def test_the_walkers_learn_to_meet_and_their_models_can_be_fetched(namespace, tmp_path):
    rollcast(namespace, "submit", ROOT / "examples/episodic/job.yaml", f"--set=spec.image={image('examples')}")
    assert namespace.wait_status("meeting", phase="Succeeded")["restarts"] == {}
    assert float(re.search(r"mean test return = (\S+)", rollcast(namespace, "logs", "meeting"))[1]) > -6
    rollcast(namespace, "fetch", "meeting", "--out", tmp_path)
    assert {"learner.safetensors", "models.safetensors"} <= {path.name for path in tmp_path.iterdir()}
