"""The proxies of the kit's two sides, in a job or outside one."""

import json
import os
from collections.abc import Mapping
from typing import Any

from rollcast.lifecycle import variables
from rollcast.messaging.errors import ProxyConfigError
from rollcast.messaging.proxy import Proxy

PROXY, WORKER = "actor_proxy", "actor_worker"
# What jobs and MARO's releases call the other side. To a worker of MARO 0.1, the learner's side is "actor".
_ALIASES = {WORKER: ("actor",), PROXY: ("learner", "actor")}


def join(proxy_params: Mapping[str, Any] | None, *, kind: str, peer: str) -> Proxy:
    if not isinstance(proxy_params, Mapping | None):
        raise ProxyConfigError(f"proxy_params should be a dict of Proxy's arguments; found {proxy_params!r:.80}")
    arguments = dict(proxy_params or {})
    if (given := arguments.setdefault("component_type", kind)) != kind:
        raise ProxyConfigError(f"component_type is always {kind!r} here; found {given!r}")
    if arguments.get("expected_peers") is None:
        arguments["expected_peers"] = _expected_by_default(peer)
    for name in ("expected_peers", "minimal_peers"):
        if isinstance(counts := arguments.get(name), Mapping):
            arguments[name] = {peer if key in _ALIASES[peer] else key: count for key, count in counts.items()}
    # Otherwise it would wait for ever, for peers of a type that the other side does not have.
    if isinstance(expected := arguments["expected_peers"], Mapping) and not expected.get(peer):
        raise ProxyConfigError(f"an {kind} needs at least one {peer!r} in expected_peers; found {expected}")
    return Proxy(**arguments)


def _expected_by_default(peer: str) -> Any:
    if peer == PROXY:
        return {PROXY: 1}
    return json.loads(os.environ.get(variables.EXPECTED_PEERS, "null"))
