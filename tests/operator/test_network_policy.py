"""The policy's rules, evaluated against every flow as a network plugin would."""

from itertools import product

import pytest

from rollcast_operator.manifests.dependencies import dependencies
from rollcast_operator.manifests.pods import METRICS_PORT, REDIS_PORT, redis_pod
from tests.operator.builders import TRAINING, pod_of, render, settings, stored_job

ZEROMQ_PORT = 40123


def selects(selector, labels):
    assert selector.keys() <= {"matchLabels"}
    return selector.get("matchLabels", {}).items() <= labels.items()


def admits(policy, source, target, port):
    """A pod is (namespace, labels)."""
    home, spec = policy["metadata"]["namespace"], policy["spec"]
    if "Ingress" not in spec["policyTypes"] or target[0] != home or not selects(spec["podSelector"], target[1]):
        return True

    def is_source(peer):
        assert peer.keys() <= {"namespaceSelector", "podSelector"}
        labels = {"kubernetes.io/metadata.name": source[0]}
        there = selects(peer["namespaceSelector"], labels) if "namespaceSelector" in peer else source[0] == home
        return there and selects(peer.get("podSelector", {}), source[1])

    return any(
        (not rule.get("from") or any(map(is_source, rule["from"])))
        and (not rule.get("ports") or {"protocol": "TCP", "port": port} in rule["ports"])
        for rule in spec["ingress"]
    )


def pods_of(job):
    pods = {role: pod_of(job, role) for role in ("learner", "actor", "evaluator")}
    pods["redis"] = redis_pod(job, 1, settings())
    return {role: (job.namespace, pod["metadata"]["labels"]) for role, pod in pods.items()}


def policies(job, **values):
    return [item for item in dependencies(job, settings(**values), password="p", token="t") if "Policy" in item["kind"]]


@pytest.mark.parametrize("scraped", [True, False])
def test_only_its_own_pods_the_operator_and_prometheus_get_in(scraped):
    spec = {"training": TRAINING}
    job = stored_job(spec)
    (policy,) = policies(job, networkPolicy={} if scraped else {"prometheus": []})
    own = pods_of(job)
    operator = render("Deployment")[0]["spec"]["template"]["metadata"]["labels"]
    others = {
        "operator": ("system", operator),
        "prometheus": ("monitoring", {"app.kubernetes.io/name": "prometheus"}),
        "another job": pods_of(stored_job(spec, name="other", uid="2"))["actor"],
        "an earlier job of this name": pods_of(stored_job(spec, uid="3"))["actor"],
        "our labels in another namespace": ("elsewhere", own["actor"][1]),
        "the operator's labels in our namespace": ("team", operator),
        "a bare pod": ("team", {}),
    }
    ports = (REDIS_PORT, METRICS_PORT, ZEROMQ_PORT)
    sources = own | others
    admitted = {(s, t, port) for s, t, port in product(sources, own, ports) if admits(policy, sources[s], own[t], port)}
    expected = {*product(own, own, ports), *product(["operator"], own, [REDIS_PORT])}
    assert admitted == expected | set(product(["prometheus"] * scraped, own, [METRICS_PORT]))
    assert admits(policy, others["a bare pod"], others["another job"], ZEROMQ_PORT)
    assert "Egress" not in policy["spec"]["policyTypes"]


def test_it_can_be_turned_off():
    assert policies(stored_job({"training": TRAINING}), networkPolicy={"enabled": False}) == []
