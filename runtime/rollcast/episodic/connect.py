"""Creates the `Proxy` of an `ActorProxy` or an `ActorWorker`, in a job or outside one."""

import json
import os
from collections.abc import Mapping
from typing import Any

from rollcast.lifecycle import variables
from rollcast.messaging.errors import ProxyConfigError
from rollcast.messaging.proxy import Proxy

PROXY, WORKER = "actor_proxy", "actor_worker"
# These are the names that jobs and MARO use for each side. A worker of MARO 0.1 calls the learner's side "actor".
_ALIASES = {WORKER: ("actor",), PROXY: ("learner", "actor")}


def connect(proxy_params: Mapping[str, Any] | None, *, kind: str, peer: str) -> Proxy:
    """Returns a proxy of the component type `kind`, once its peers of the type `peer` are connected."""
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
