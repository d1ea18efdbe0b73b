"""Gymnasium and PettingZoo environments: their spaces, and shards of them that can move between actors."""
