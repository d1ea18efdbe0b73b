"""Acting with a policy: all that an actor, an evaluator or `load_policy` needs. Nothing here imports torch."""
