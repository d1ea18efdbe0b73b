"""A real Prometheus in the cluster, which finds pods by their annotations as the community's chart does."""

import json
from urllib.parse import urlencode

from e2e.helpers import IS_TEST_CLUSTER, PROMETHEUS_IMAGE
from tests.cluster.client import CHART

PREFIX = "__meta_kubernetes_"
RELABEL = [
    {"action": "keep", "source_labels": [f"{PREFIX}pod_annotation_prometheus_io_scrape"], "regex": "true"},
    {
        "source_labels": ["__address__", f"{PREFIX}pod_annotation_prometheus_io_port"],
        "regex": r"(.+?)(?::\d+)?;(\d+)",
        "replacement": "$1:$2",
        "target_label": "__address__",
    },
    {"action": "labelmap", "regex": f"{PREFIX}pod_label_(.+)"},
    {"source_labels": [f"{PREFIX}namespace"], "target_label": "namespace"},
    {"source_labels": [f"{PREFIX}pod_name"], "target_label": "pod"},
]
CONFIG = {
    "global": {"scrape_interval": "2s", "evaluation_interval": "5s"},
    "rule_files": ["alerts.yaml"],
    "scrape_configs": [{"job_name": "pods", "kubernetes_sd_configs": [{"role": "pod"}], "relabel_configs": RELABEL}],
}


class Prometheus:
    def __init__(self, namespace):
        self._namespace = namespace
        self._role = f"{namespace.namespace}-prometheus"
        namespace.kubectl("create", "clusterrole", self._role, "--verb=list,watch", "--resource=pods")
        account = f"--serviceaccount={namespace.namespace}:default"
        namespace.kubectl("create", "clusterrolebinding", self._role, f"--clusterrole={self._role}", account)
        files = {"prometheus.yaml": json.dumps(CONFIG), "alerts.yaml": (CHART / "files/alerts.yaml").read_text()}
        namespace.create("configmaps", {"metadata": {"name": "prometheus"}, "data": files})
        container = {
            "name": "prometheus",
            "image": PROMETHEUS_IMAGE,
            "args": ["--config.file=/config/prometheus.yaml", "--storage.tsdb.path=/data"],
            "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("config", "data")],
            "readinessProbe": {"httpGet": {"path": "/-/ready", "port": 9090}, "periodSeconds": 1},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
        spec = {
            "containers": [container],
            "volumes": [{"name": "config", "configMap": {"name": "prometheus"}}, {"name": "data", "emptyDir": {}}],
            "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
            "nodeSelector": {"kubernetes.io/hostname": "node1"} if IS_TEST_CLUSTER else {},
        }
        metadata = {"name": "prometheus", "labels": {"app.kubernetes.io/name": "prometheus"}}
        namespace.create("pods", {"metadata": metadata, "spec": spec})
        namespace.kubectl("wait", "--for=condition=Ready", "--timeout=300s", "pod/prometheus")

    def query_api(self, endpoint, **query):
        path = f"/api/v1/namespaces/{self._namespace.namespace}/pods/prometheus:9090/proxy/api/v1/{endpoint}"
        return json.loads(self._namespace.kubectl("get", "--raw", f"{path}?{urlencode(query)}"))["data"]

    def close(self):
        self._namespace.kubectl("delete", "clusterrole,clusterrolebinding", self._role)
