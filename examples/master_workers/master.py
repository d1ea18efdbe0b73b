"""Splits a sum between the workers. The job tells the proxy who they are and where Redis is."""

import numpy as np

from rollcast import Proxy, SessionType

with Proxy() as proxy:
    parts = np.array_split(np.arange(1_000_001), 12)
    total = 0
    while parts:
        workers = proxy.get_peers()
        tasks = dict(zip(workers, parts, strict=False))
        replies = proxy.scatter("sum", SessionType.TASK, tasks.items())
        total += sum(int(reply.payload) for reply in replies)
        # A worker that fails is restarted and asked again. One that is gone for good leaves its part to the others.
        parts = parts[len(tasks) :] + [tasks[name] for name in replies.missing]
    print(f"sum = {total}")
