"""Forms a torch.distributed group: gloo on CPUs, NCCL on GPUs. It listens only on the component's own address."""

import ipaddress
import os
import socket
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed

# Heartbeats say whether a learner is lost, and one that is merely slow is waited for. This ends only a real hang.
COLLECTIVE_TIMEOUT = timedelta(minutes=30)
_distributed: Any = torch.distributed  # Its annotations leave these classes out.


@dataclass(frozen=True)
class Rendezvous:
    """The TCP store through which a group forms. Learner 0 hosts it, and tells the others its address."""

    host: str
    port: int
    timeout: timedelta
    store: Any

    @classmethod
    def open(cls, host: str, port: int | None, timeout_seconds: float) -> "Rendezvous":
        """Connects to the store at `host` and `port`. Without a port, it hosts the store on a free one."""
        timeout, descriptor = timedelta(seconds=timeout_seconds), None
        if port is None:  # Left to itself, the store would listen on every address.
            listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
            port, descriptor = listener.getsockname()[1], listener.detach()
        # In torch 2.6 the libuv store cannot take a socket that is already listening.
        store = _distributed.TCPStore(
            host, port, None, descriptor is not None, timeout, False, master_listen_fd=descriptor, use_libuv=False
        )
        return cls(host, port, timeout, store)

    def join(self, own_host: str, rank: int, world_size: int, device: torch.device) -> Any:
        """Returns the process group, once all learners have joined."""
        if device.type == "cuda":
            if ipaddress.ip_address(socket.getaddrinfo(own_host, None)[0][4][0]).is_loopback:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")  # NCCL would prefer any other interface.
            options = _distributed.ProcessGroupNCCL.Options()
            options._timeout = COLLECTIVE_TIMEOUT
            return _distributed.ProcessGroupNCCL(self.store, rank, world_size, options)
        options = _distributed.ProcessGroupGloo._Options()
        options._devices = [_distributed.ProcessGroupGloo.create_device(hostname=own_host)]
        options._timeout, options._threads = self.timeout, 1
        group = _distributed.ProcessGroupGloo(self.store, rank, world_size, options)
        group._set_default_timeout(COLLECTIVE_TIMEOUT)
        return group


def sum_in_rank_order(group: Any, tensor: torch.Tensor) -> None:
    """Replaces a tensor with its sum over all ranks. NCCL's own sum adds in an order that follows where they run."""
    parts = [torch.empty_like(tensor) for _ in range(group.size())]
    group.allgather([parts], [tensor]).wait()
    tensor.copy_(parts[0])
    for part in parts[1:]:
        tensor.add_(part)


def broadcast(group: Any, tensor: torch.Tensor) -> None:
    """Replaces a tensor with rank 0's. It goes as plain bytes, because gloo ignores strides and lacks some types."""
    flat = tensor.new_empty(tensor.numel()).copy_(tensor.reshape(-1))
    group.broadcast([flat.view(torch.uint8)]).wait()
    tensor.copy_(flat.view(tensor.shape))
