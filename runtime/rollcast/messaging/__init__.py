"""Peer-to-peer messages over ZeroMQ, with discovery in Redis. It knows nothing of reinforcement learning."""
