"""Sends a run's settings, metrics and final policy to MLflow or Weights & Biases.

Each tracker gets a process of its own, which follows the run folder's files. So a library that hangs, crashes or draws
from the global generators cannot affect training, and the files are the queue while a server is down.
"""
