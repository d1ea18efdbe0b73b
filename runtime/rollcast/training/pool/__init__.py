"""The learner's side of its actors and evaluators. `rollcast.interfaces.ActorPool` is the interface."""
