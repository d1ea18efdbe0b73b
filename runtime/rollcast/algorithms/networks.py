"""Users' algorithms import `ActorCritic` from here, so the name stays. The networks are in `rollcast.models`."""

from rollcast.models.networks import ActorCritic

__all__ = ["ActorCritic"]
