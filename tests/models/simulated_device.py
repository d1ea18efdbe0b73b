"""A device that is not the CPU, for machines without a GPU. It computes on the CPU, but like a GPU it refuses NumPy and
tensors from elsewhere. It shows that data goes to the device and back, and says nothing about CUDA itself."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

DEVICE = torch.device("meta")
CROSSING = (torch.ops.aten.copy_.default, torch.ops.aten._to_copy.default, torch.ops.aten.index.Tensor)


class DeviceTensor(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        outer = cls._make_wrapper_subclass(cls, inner.shape, **layout, dtype=inner.dtype, device=DEVICE)
        outer.inner = inner
        return outer

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        raise AssertionError(f"{operation} outside OtherDevice")

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, value):
        self.inner = value.inner

    def __deepcopy__(self, memo):
        copy = DeviceTensor(self.inner.clone())
        return torch.nn.Parameter(copy, self.requires_grad) if isinstance(self, torch.nn.Parameter) else copy


class SimulatedDevice(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.products = 0
        """Of matrices, on the device."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [value for value in tree_flatten((args, kwargs))[0] if isinstance(value, torch.Tensor)]
        there = any(isinstance(tensor, DeviceTensor) for tensor in tensors)
        if there and operation not in CROSSING and any(t.ndim and not isinstance(t, DeviceTensor) for t in tensors):
            raise AssertionError(f"{operation} got tensors from two devices")
        self.products += there and operation is torch.ops.aten.addmm.default
        if "device" in kwargs:
            there, kwargs["device"] = kwargs["device"] == DEVICE, torch.device("cpu")
        inner_args, inner_kwargs = tree_map(lambda v: v.inner if isinstance(v, DeviceTensor) else v, (args, kwargs))
        result = operation(*inner_args, **inner_kwargs)
        if operation._schema.is_mutable and operation._schema.returns and operation._schema.returns[0].alias_info:
            return args[0]
        return tree_map(lambda v: DeviceTensor(v) if there and isinstance(v, torch.Tensor) else v, result)
