"""The process of an actor or an evaluator. It imports torch only for a policy that has a trunk."""
