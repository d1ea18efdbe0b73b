"""The algorithms' gradient steps in torch, for every network and device. They are also the core's reference."""
