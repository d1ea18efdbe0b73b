"""Tests compare jobs with training in their own process, so that needs the same kernels before NumPy is imported."""

from rollcast.arithmetic import pinned

with pinned("auto"):
    pass
