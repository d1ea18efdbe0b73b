"""Two learners on two nodes."""

import re

from e2e.helpers import rollcast
from e2e.training import SLOW_ACTORS, final_weights, node_of, speed_up_actors, submit_cartpole, wait_for_progress

ON_SEPARATE_NODES = {
    "labelSelector": {"matchLabels": {"rollcast.dev/role": "learner"}},
    "topologyKey": "kubernetes.io/hostname",
}
TWO_LEARNERS = {
    "spec.learner.replicas": 2,
    "spec.learner.template": {
        "spec": {
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [ON_SEPARATE_NODES]}}
        }
    },
    "spec.training.steps": 25_000,
    "spec.training.algorithm.ppo.epochs": 2,
}


def test_a_deleted_learner_leaves_the_weights_of_an_undisturbed_pair(namespace, tmp_path):
    submit_cartpole(namespace, **TWO_LEARNERS)
    undisturbed = final_weights(namespace, tmp_path / "quiet")
    namespace.kubectl("delete", "trainingjob", "job", "--cascade=foreground")

    submit_cartpole(namespace, **TWO_LEARNERS, **SLOW_ACTORS)
    wait_for_progress(namespace, learner=1)
    assert node_of(namespace, "job-learner-0-1") != node_of(namespace, "job-learner-1-1")
    namespace.kubectl("delete", "pod", "job-learner-1-1", "--force", "--grace-period=0")
    again = r"learn together from step ([1-9]\d*)"
    namespace.until(lambda: re.search(again, rollcast(namespace, "logs", "job")), "the group to form again")
    speed_up_actors(namespace)
    assert final_weights(namespace, tmp_path / "disturbed") == undisturbed
