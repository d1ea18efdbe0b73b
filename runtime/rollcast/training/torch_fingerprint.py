"""The fingerprint of a process that uses torch: a learner, or an actor whose policy has a trunk."""

import numpy as np
import torch

from rollcast.training.fingerprint import numpy_fingerprint, short_hash


def torch_fingerprint() -> dict[str, str]:
    """Returns `numpy_fingerprint()`, with a sample of torch's forward and backward pass."""
    rows, weights = torch.tensor(np.random.default_rng(0).standard_normal((2, 67, 67), np.float32))
    outputs = (rows @ weights.requires_grad_()).tanh().log_softmax(1)
    (gradient,) = torch.autograd.grad(outputs.square().mean(), weights)
    return numpy_fingerprint() | {
        "torch version": str(torch.__version__).partition("+")[0],
        "torch's instruction set": torch.backends.cpu.get_cpu_capability(),
        "torch arithmetic": short_hash(outputs.detach().numpy(), gradient.numpy()),
    }
