"""A user's own environment on the cluster: from an image of their project, and from a ConfigMap."""

import json
import runpy
import subprocess
from pathlib import Path

from e2e.helpers import image, rollcast
from tests.helpers.docs import blocks


def test_a_project_from_init_is_trained_fetched_exported_and_played(namespace, tmp_path, monkeypatch):
    # scripts/images has built the image from a project like this one, with its own Dockerfile.
    subprocess.run(["rollcast", "init", tmp_path / "drone"], check=True)
    monkeypatch.chdir(tmp_path / "drone")
    monkeypatch.syspath_prepend(Path.cwd())
    rollcast(namespace, "submit", "job.yaml", f"--set=spec.image={image('examples')}")
    assert namespace.wait_status("drone", timeout=600, phase="Succeeded")["reproducible"]
    rollcast(namespace, "fetch", "drone")
    assert Path("runs/drone/curve.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(Path("runs/drone/tensorboard").iterdir())) == 1
    subprocess.run(["rollcast", "export", "runs/drone", "--onnx", "policy.onnx"], check=True)
    Path("play.py").write_text(blocks("results.md", "python")[1])
    assert runpy.run_path("play.py")["info"]["success"]


def test_an_environment_in_a_config_map_needs_no_image(namespace, tmp_path):
    [text] = [block for block in blocks("kubernetes.md", "yaml") if "kind: ConfigMap" in block]
    (tmp_path / "job.yaml").write_text(text)
    rollcast(namespace, "submit", tmp_path / "job.yaml")
    assert namespace.wait_status("echo", phase="Succeeded")["progress"]["meanReturn"] >= 0.95
    rollcast(namespace, "fetch", "echo", "--out", tmp_path / "run")
    assert json.loads(subprocess.check_output(["rollcast", "evaluate", tmp_path / "run", "--json"]))["meanReturn"] == 1
