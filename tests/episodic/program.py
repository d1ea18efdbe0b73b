"""The processes that the tests start."""

import json
import logging
import os
import sys

from examples.episodic.meeting import walkers
from rollcast import ActorProxy, ActorWorker, LinearParameterScheduler, SimpleLearner
from tests.episodic.fakes import EchoActor, PausableActor

logging.basicConfig(level=logging.INFO)
if sys.argv[1] == "echo":
    ActorWorker(EchoActor(), json.loads(sys.argv[2])).launch()
elif sys.argv[1] == "act":
    ActorWorker(PausableActor()).launch()
else:
    folder = os.environ["ROLLCAST_RUN_DIR"]
    schedule = LinearParameterScheduler(20, parameter_names=["epsilon"], start_values=1, end_values=0)
    learner = SimpleLearner(walkers(), ActorProxy(), schedule, seed=0, checkpoint_dir=folder)
    learner.learn()
    learner.dump_models(folder)
    learner.exit()
