"""A user's own work on the cluster: code from an image, a folder or a ConfigMap, and a run from their laptop."""

import base64
import json
import runpy
import subprocess
from pathlib import Path

from e2e.helpers import CARTPOLE, image, policy_hash, rollcast
from tests.helpers.docs import blocks
from tests.helpers.package_index import index_files


def serve_index(namespace, *packages):
    """Starts a pod that is a package index, and returns its URL."""
    files = index_files(*packages)
    data = {Path(path).name: base64.b64encode(content).decode() for path, content in files.items()}
    namespace.create("configmaps", {"metadata": {"name": "index"}, "binaryData": data})
    context = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    context |= {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    container = {"name": "index", "image": image("runtime"), "securityContext": context, "workingDir": "/index"}
    container |= {
        "command": ["python", "-m", "http.server", "--bind=::"],
        "readinessProbe": {"tcpSocket": {"port": 8000}, "periodSeconds": 1},
    }
    container["volumeMounts"] = [{"name": "index", "mountPath": "/index"}]
    volume = {
        "name": "index",
        "configMap": {"name": "index", "items": [{"key": Path(p).name, "path": p} for p in files]},
    }
    spec = {"containers": [container], "volumes": [volume], "terminationGracePeriodSeconds": 1}
    namespace.create("pods", {"metadata": {"name": "index"}, "spec": spec})
    namespace.kubectl("wait", "--for=condition=Ready", "--timeout=240s", "pod/index")
    address = namespace.get("pods", "index")["status"]["podIP"]
    return f"http://{f'[{address}]' if ':' in address else address}:8000/"


def test_a_project_with_a_subpackage_and_a_requirement_trains_with_no_image(namespace, tmp_path, monkeypatch):
    subprocess.run(["rollcast", "init", tmp_path / "drone"], check=True)
    monkeypatch.chdir(tmp_path / "drone")
    Path("physics/air").mkdir(parents=True)
    Path("physics/air/model.py").write_text("import wind\n\nprint('wind', wind.VERSION)\n")
    with Path("environment.py").open("a") as environment, Path("requirements.txt").open("a") as requirements:
        environment.write("\nimport physics.air.model\n")
        requirements.write(
            f"--index-url {serve_index(namespace, ('wind', '1.0', []), ('wind', '2.0', []))}\nwind==1.0\n"
        )
    output = rollcast(namespace, "submit", "job.yaml", "--code=.", "--watch", "--set=waitForAllActors=true")
    assert "with 1 requirement" in output and "Succeeded: 30,720 steps" in output
    assert namespace.status("drone")["progress"]["evalReturn"] > 0

    namespace.wait_pods("learner-0-1", name="drone")
    assert "wind 1.0\n" in rollcast(namespace, "logs", "drone", "-c", "actor-1")
    rollcast(namespace, "fetch", "drone")
    assert "wind 1.0\n" in Path("runs/drone/logs/drone-actor-0.log").read_text()
    assert Path("runs/drone/code/physics/air/model.py").exists()
    namespace.delete("trainingjobs", "drone")
    namespace.until(lambda: not [n for n in namespace.find("configmaps") if "rollcast-code" in n], "the bundle to go")


def test_a_laptops_run_is_continued_followed_and_given_more_steps(namespace, tmp_path):
    constant = ["--set=algorithm={ppo: {epochs: 1}}", "--set=evaluation=null"]
    for name, steps in (("begun", 4096), ("whole", 12288)):
        subprocess.run(
            ["rollcast", "run", CARTPOLE, "--debug", "--out", tmp_path / name, f"--set=steps={steps}", *constant],
            check=True,
        )
    rollcast(namespace, "submit", "--from", tmp_path / "begun", "--set=steps=8192")
    rollcast(namespace, "fetch", "cartpole", "--follow", "--out", copy := tmp_path / "copy")
    assert "resuming from the checkpoint at step 4096" in (copy / "logs/cartpole-learner-0.log").read_text()

    namespace.change({"training": {"steps": 12288}}, "cartpole")
    assert namespace.condition("UpToDate", "cartpole")["reason"] == "JobEnded"
    assert "Succeeded: 12,288 steps" in rollcast(namespace, "retry", "cartpole", "--watch")
    assert rollcast(namespace, "fetch", "cartpole", "--out", copy).startswith("updated")
    assert policy_hash(copy) == policy_hash(tmp_path / "whole")
    namespace.kubectl("delete", "pvc", namespace.status("cartpole")["storage"]["claimName"], "--timeout=240s")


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
