"""The built-in learner, actor and evaluator, joined by messaging."""
