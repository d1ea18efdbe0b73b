"""Two learners on two nodes."""

import re

from e2e.place import rollcast
from e2e.test_faults import BRAKED, finish, node_of, submit, trains_on

APART = {"labelSelector": {"matchLabels": {"rollcast.dev/role": "learner"}}, "topologyKey": "kubernetes.io/hostname"}
TWO = {
    "spec.learner.replicas": 2,
    "spec.learner.template": {
        "spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}}
    },
    "spec.training.steps": 25_000,
    "spec.training.algorithm.ppo.epochs": 2,
}


def test_a_deleted_learner_leaves_the_weights_of_an_undisturbed_pair(namespace, tmp_path):
    submit(namespace, **TWO)
    quiet = finish(namespace, tmp_path / "quiet")
    namespace.kubectl("delete", "trainingjob", "job", "--cascade=foreground")

    submit(namespace, **TWO, **BRAKED)
    trains_on(namespace, learner=1)
    assert node_of(namespace, "job-learner-0-1") != node_of(namespace, "job-learner-1-1")
    namespace.kubectl("delete", "pod", "job-learner-1-1", "--force", "--grace-period=0")
    again = r"learn together from step ([1-9]\d*)"
    namespace.until(lambda: re.search(again, rollcast(namespace, "logs", "job")), "the group to form again")
    namespace.change({"actor": {"command": None}})
    assert finish(namespace, tmp_path / "disturbed") == quiet
