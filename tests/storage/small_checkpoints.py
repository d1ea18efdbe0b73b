"""Saves checkpoints that are just large enough to test the files themselves."""

import numpy as np

from rollcast.storage.checkpoints import Checkpoint, checkpoint_paths, save_checkpoint


def save(fence, steps, keep=3):
    save_checkpoint(fence, Checkpoint(steps, {"seed": 1}, {"updates": 7}, {"weights": np.arange(4.0)}), keep=keep)


def saved_steps(folder):
    return [int(path.stem) for path in checkpoint_paths(folder)]
