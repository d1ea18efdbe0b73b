"""Runs a job as processes on this machine."""
