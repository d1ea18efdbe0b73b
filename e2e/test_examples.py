"""The examples, as the README runs them, and what Prometheus makes of them."""

import json
import re
import subprocess
import sys
import time

from e2e.helpers import CARTPOLE, image, policy_hash, python_command, rollcast
from e2e.training import final_weights, slow_actor, speed_up_actors, submit_cartpole, wait_for_progress
from tests.cluster.client import CHART, ROOT
from tests.helpers.ports import free_port


def test_cartpole_succeeds_on_two_nodes_and_its_policy_scores(cartpole):
    assert len({pod["spec"]["nodeName"] for pod in cartpole.pods.values()}) >= 2
    assert (cartpole.status["restarts"], cartpole.status["reproducible"]) == ({}, True)
    assert cartpole.status["progress"]["steps"] == 100_096
    command = ["rollcast", "evaluate", cartpole.folder, "--episodes", "100", "--json"]
    score = json.loads(subprocess.check_output(command))
    assert score["episodes"] == 100 and score["meanReturn"] >= 475


def test_the_example_applied_as_it_is_gives_the_same_policy(cartpole, namespace, tmp_path):
    namespace.kubectl("apply", "-f", CARTPOLE)
    namespace.wait_status("cartpole", phase="Succeeded")
    rollcast(namespace, "fetch", "cartpole", "--out", tmp_path)
    assert policy_hash(tmp_path) == policy_hash(cartpole.folder)


def test_the_image_without_torch_gives_the_same_policy(cartpole, namespace, tmp_path):
    lite = f"{image('runtime')}-lite"
    find_torch = python_command("import importlib.util; print(importlib.util.find_spec('torch'))")
    namespace.submit({"image": lite, "learner": {"command": find_torch}, "actor": {"replicas": 0}}, "look")
    submit_cartpole(namespace, **{"spec.image": lite})
    assert final_weights(namespace, tmp_path) == policy_hash(cartpole.folder)
    namespace.wait_status("look", phase="Succeeded")
    assert rollcast(namespace, "logs", "look") == "None\n"


def test_the_fetched_folder_is_a_run_folder(cartpole):
    names = {path.name for path in cartpole.folder.iterdir()}
    assert names >= {"checkpoints", "job.yaml", "metrics.jsonl", "policy.safetensors", "best.safetensors"}
    assert not [name for name in names if name.startswith(".")]
    assert json.loads((cartpole.folder / "status.json").read_text())["phase"] == "Succeeded"
    log = rollcast(cartpole.namespace, "logs", "cartpole")
    assert log and (cartpole.folder / "logs/cartpole-learner-0.log").read_text() == log


def history(cartpole, query, end=None):
    """The values of each series from the job's start until `end`, or until now."""
    series = cartpole.prometheus.query_api(
        "query_range", query=query, start=cartpole.began, end=end or time.time(), step=2
    )
    return [(one["metric"], [float(v) for _, v in one["values"] if v != "NaN"]) for one in series["result"]]


def test_prometheus_scraped_the_operator_the_learner_and_the_actors(cartpole):
    def growing(metric, label):
        # Other tests replace the operator's pods after the job has ended.
        return {labels[label] for labels, values in history(cartpole, metric, cartpole.ended) if values[-1] > values[0]}

    ours = f'{{namespace="{cartpole.namespace.namespace}"}}'
    assert growing(f"rollcast_steps_total{ours}", "rollcast_dev_component") == {"cartpole-learner-0"}
    assert growing(f"rollcast_actor_steps_total{ours}", "pod") == {"cartpole-actor-0-1", "cartpole-actor-1-1"}
    assert len(growing("rollcast_operator_reconcile_seconds_count", "pod")) == 1


def test_every_query_of_the_dashboard_has_data(cartpole):
    dashboard = json.loads((CHART / "files/dashboard.json").read_text())
    variables = {"$namespace": cartpole.namespace.namespace, "$job": "cartpole", "$__rate_interval": "10s"}

    def filled(query):
        return re.sub(r"\$[a-z_]\w+", lambda match: variables[match[0]], query)

    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    assert len(queries) > 15
    assert [query for query in queries if not any(values for _, values in history(cartpole, filled(query)))] == []
    for variable in dashboard["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", filled(variable["query"])).groups()
        assert variables[f"${variable['name']}"] in cartpole.prometheus.query_api(
            f"label/{label}/values", **{"match[]": selector}
        )


def test_the_alerts_read_only_metrics_that_exist_and_none_fired(cartpole):
    rules = [rule for group in cartpole.prometheus.query_api("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    read = {name for rule in rules for name in re.findall(r"rollcast_(?!dev_)\w+", rule["query"])}
    read -= {"rollcast_operator_job_queued", "rollcast_upload_lag_seconds"}  # This job has no wait and no bucket.
    assert read and read <= set(cartpole.prometheus.query_api("label/__name__/values"))
    assert history(cartpole, 'ALERTS{alertstate="firing"}') == []


def test_the_run_folder_can_be_fetched_after_the_job_is_deleted(cartpole, tmp_path):
    cartpole.namespace.delete("trainingjobs", "cartpole")
    cartpole.namespace.wait_pods(name="cartpole")
    rollcast(cartpole.namespace, "fetch", "cartpole", "--out", tmp_path)
    assert policy_hash(tmp_path) == policy_hash(cartpole.folder)


def test_ape_x_learns_with_an_evaluator_pod_through_the_loss_of_an_actor_and_the_learner(namespace, tmp_path):
    # The pods are deleted before it can get there, and the rest of the way to 475 would take minutes.
    settings = ["spec.training.evaluation.stopAtReturn=150", "spec.training.algorithm.dqn.learningStarts=100000"]
    settings.append(f"spec.actor.command={json.dumps(slow_actor(0.002))}")
    rollcast(namespace, "submit", ROOT / "examples/apex.yaml", *(f"--set={setting}" for setting in settings))
    namespace.wait_status("apex", phase="Running", readyActors=2)
    namespace.until(lambda: namespace.status("apex").get("progress", {}).get("steps"), "the first steps")
    metrics = f"/api/v1/namespaces/{namespace.namespace}/pods/apex-evaluator-0-1:9478/proxy/metrics"
    busy = r'rollcast_actor_seconds_total{activity="evaluating"} (?!0\.0\n)'
    namespace.until(lambda: re.search(busy, namespace.kubectl("get", "--raw", metrics, check=False)), "an evaluation")
    namespace.change({"actor": {"command": None}}, "apex")
    namespace.kubectl("delete", "pod", "apex-actor-0-1", "apex-learner-0-1", "--wait=false")
    status = namespace.wait_status("apex", timeout=600, phase="Succeeded")
    assert (status["progress"]["evalReturn"] >= 150, status["reproducible"]) == (True, False)
    assert "resuming from the checkpoint" in rollcast(namespace, "logs", "apex")
    rollcast(namespace, "fetch", "apex", "--out", tmp_path)
    assert list(tmp_path.glob("replay/*.safetensors"))
    score = json.loads(subprocess.check_output(["rollcast", "evaluate", tmp_path, "--best", "--json"]))
    assert score["meanReturn"] >= 100


def test_a_master_and_workers_on_the_bare_proxy(namespace):
    rollcast(namespace, "submit", ROOT / "examples/master_workers/job.yaml", f"--set=spec.image={image('examples')}")
    namespace.wait_status("master-workers", phase="Succeeded")
    assert "sum = 500000500000" in rollcast(namespace, "logs", "master-workers")


MOORING = "mooring:Mooring"
KILL_SIMULATOR = """
import psutil
[simulator] = [one for one in psutil.process_iter() if one.cmdline()[-1:] == ["simulator.py"]]
simulator.kill()"""


def test_a_simulator_in_a_native_sidecar_is_killed_and_the_weights_stay_the_same(namespace, tmp_path, monkeypatch):
    example, ours = ROOT / "examples/sidecar", image("examples")
    settings = [f"spec.image={ours}", f"spec.actor.template.spec.initContainers.0.image={ours}", "metadata.name=job"]
    settings += ["spec.actor.replicas=1", f"spec.actor.command={json.dumps(slow_actor(0.02, MOORING))}"]
    rollcast(namespace, "submit", example / "job.yaml", *(f"--set={setting}" for setting in settings))
    wait_for_progress(namespace, actor=1)
    namespace.kubectl("exec", "job-actor-0-1", "-c", "rollcast", "--", *python_command(KILL_SIMULATOR))
    namespace.until(lambda: " failed on job-actor-0" in rollcast(namespace, "logs", "job"), "a failed rollout")
    wait_for_progress(namespace, actor=1)
    assert namespace.get("pods", "job-actor-0-1")["status"]["initContainerStatuses"][0]["restartCount"] == 1
    speed_up_actors(namespace)
    disturbed = final_weights(namespace, tmp_path / "cluster")

    monkeypatch.setenv("SIMULATOR_PORT", str(free_port()))
    with subprocess.Popen([sys.executable, example / "simulator.py"]) as simulator:
        try:
            subprocess.run(
                ["rollcast", "run", example / "job.yaml", "--debug", "--out", tmp_path / "local"], check=True
            )
        finally:
            simulator.kill()
    assert disturbed == policy_hash(tmp_path / "local")
