"""The environments and the network that the runs in format-3 name. They must keep these names and their behaviour."""

from benchmarks.user_code import FourierEncoder
from tests.helpers.awkward_envs import OneLegalAction, ScrollingScreen, Thermostat

__all__ = ["FourierEncoder", "OneLegalAction", "ScrollingScreen", "Thermostat"]
