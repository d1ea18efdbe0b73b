"""The fingerprint of a process that uses torch: a learner that is not on the core, or an actor with a trunk."""

from functools import cache

import numpy as np
import torch

from rollcast.models.devices import CPU, device_name, to_numpy
from rollcast.models.trunk import template_fingerprint
from rollcast.policies.weights import PolicySpec
from rollcast.training.fingerprint import short_hash


@cache
def torch_fingerprint() -> dict[str, str]:
    """Returns torch's version, and a sample of its forward and backward pass."""
    rows, weights = torch.tensor(np.random.default_rng(0).standard_normal((2, 67, 67), np.float32))
    outputs = (rows @ weights.requires_grad_()).tanh().log_softmax(1)
    (gradient,) = torch.autograd.grad(outputs.square().mean(), weights)
    return {
        "torch version": str(torch.__version__).partition("+")[0],
        "torch's instruction set": torch.backends.cpu.get_cpu_capability(),
        "torch arithmetic": short_hash(outputs.detach().numpy(), gradient.numpy()),
    }


def trunk_fingerprint(spec: PolicySpec) -> dict[str, str]:
    """Returns a sample of the layers that only a trunk has, and of what a user's network computes."""
    found = torch_fingerprint() | {"torch's convolutions and LSTMs": _layers_sample(CPU)}
    if spec.trunk.custom:
        samples = [template_fingerprint(group.spaces, spec.trunk) for group in spec.env_spec.groups if not group.script]
        found[f"the outputs of {spec.trunk.custom}"] = short_hash(np.array(samples))
    return found


def gpu_fingerprint(device: torch.device) -> dict[str, str]:
    """Returns the versions of a GPU's libraries, and a sample of its arithmetic."""
    return {
        "device": device_name(device),
        "CUDA version": str(torch.version.cuda),
        "cuDNN version": str(torch.backends.cudnn.version()),  # type: ignore[no-untyped-call]
        "GPU arithmetic": _layers_sample(device),
    }


@cache
def _layers_sample(device: torch.device) -> str:
    """Runs a convolution, an LSTM and a linear layer forward and backward."""
    with torch.random.fork_rng(devices=[]):  # Building a layer draws from the global generator.
        layers = torch.nn.ModuleList([torch.nn.Conv2d(4, 16, 3), torch.nn.LSTM(100, 32), torch.nn.Linear(32, 67)])
    rng, (convolution, lstm, linear) = np.random.default_rng(0), layers
    for parameter in layers.parameters():
        parameter.detach().copy_(torch.tensor(rng.normal(0, 0.1, tuple(parameter.shape))))
    layers.to(device)
    images = torch.tensor(rng.standard_normal((8, 4, 12, 12), np.float32), device=device)
    with torch.enable_grad():
        outputs = linear(lstm(convolution(images).relu().flatten(2))[0]).tanh()
        gradients = torch.autograd.grad(outputs.square().mean(), list(layers.parameters()))
    return short_hash(*map(to_numpy, (outputs, *gradients)))
