"""A torch.distributed group of learners: gloo on CPUs, NCCL on GPUs. It listens only on the component's own address."""

import ipaddress
import os
import socket
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

# Whether a learner is lost is for its connection's heartbeat to say. One that is merely slow is waited for.
_FOREVER = timedelta(days=7)
_dist: Any = dist  # Its annotations leave these classes out.


class Meeting:
    """Where a group forms. Learner 0 opens it, and tells the others its address."""

    def __init__(self, host: str, port: int | None, patience: float) -> None:
        """Without a port, it is opened here."""
        self._patience, descriptor = timedelta(seconds=patience), None
        if port is None:  # Left to itself, the store would listen on every address.
            listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
            port, descriptor = listener.getsockname()[1], listener.detach()
        self.host, self.port = host, port
        self._store = _dist.TCPStore(
            host, port, None, descriptor is not None, self._patience, False, master_listen_fd=descriptor
        )

    def join(self, own_host: str, rank: int, size: int, device: torch.device) -> Any:
        """Returns the group, once all have joined."""
        if device.type == "cuda":
            if ipaddress.ip_address(socket.getaddrinfo(own_host, None)[0][4][0]).is_loopback:
                os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")  # It would prefer any other.
            options = _dist.ProcessGroupNCCL.Options()
            options._timeout = _FOREVER
            return _dist.ProcessGroupNCCL(self._store, rank, size, options)
        options = _dist.ProcessGroupGloo._Options()
        options._devices = [_dist.ProcessGroupGloo.create_device(hostname=own_host)]
        options._timeout, options._threads = self._patience, 1
        group = _dist.ProcessGroupGloo(self._store, rank, size, options)
        group._set_default_timeout(_FOREVER)
        return group


def broadcast(group: Any, tensor: torch.Tensor) -> None:
    """Replaces it with rank 0's. It goes as plain bytes: gloo ignores strides, and lacks some types."""
    flat = tensor.new_empty(tensor.numel()).copy_(tensor.reshape(-1))
    group.broadcast([flat.view(torch.uint8)]).wait()
    tensor.copy_(flat.view(tensor.shape))
