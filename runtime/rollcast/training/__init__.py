"""The built-in learner, actor and evaluator. The training loop is in `learner/trainer.py`: start reading there.

- `learner/` is the process that trains, and `pool/` is its side of the actors.
- `actor/` is the process that steps environments, as an actor or as an evaluator.
- `protocol.py` has the tasks and results that pass between the two.
- `parallel/` lets several learners share each gradient step.
"""
