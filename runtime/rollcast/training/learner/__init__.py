"""The learner's process. `process.py` starts it, `learner.py` opens the run, and `trainer.py` is the training loop."""
