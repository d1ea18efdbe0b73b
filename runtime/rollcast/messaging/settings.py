"""A proxy's settings. Each comes from an argument, or else from the job's environment, or else from a default."""

import json
import math
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from rollcast.lifecycle import variables
from rollcast.messaging.errors import ProxyConfigError
from rollcast.messaging.message import new_id
from rollcast.messaging.security import Security

MAX_MESSAGE_BYTES = 2**33


@dataclass(frozen=True)
class RejoinPolicy:
    """What a proxy does about peers that are lost. `Proxy` documents the arguments that these come from."""

    enabled: bool = False
    minimal_peers: Mapping[str, int] | None = None
    enforces_minimal_peers: bool = True
    """Whether too few peers become an error after `timeout`. In a job, they do only for the learner."""
    timeout: float = 300
    """The seconds to wait for an absent peer, or for the minimal peers."""
    lifetime: float = 10
    """The seconds within which a silent peer counts as lost."""
    cache_length: int = 0
    """The most messages that are kept for one absent peer, or 0 if the cache is off."""
    max_returns: float = math.inf
    """How often a name may come back before the proxy no longer waits for it."""
    forget_lost: bool = False
    """Whether to give up on a lost peer at once."""
    max_message_bytes: float = MAX_MESSAGE_BYTES


@dataclass(frozen=True)
class Settings:
    """The validated settings of one proxy."""

    group: str
    name: str
    type: str
    incarnation: int
    expected: dict[str, int]
    registry_url: str
    security: Security
    policy: RejoinPolicy
    job_group: str | None
    """The job's group name, which is the key of the supervisor's records. It is None outside a job."""
    is_learner: bool
    job_actors: int
    """In a job's learner, the number of actors that the job had when it started. Otherwise it is 0."""
    overridden: list[str]
    """A line for the log about each argument that the job file overrides."""


def resolve(given: Mapping[str, Any], environ: Mapping[str, str]) -> Settings:
    """Returns the settings for `Proxy`'s arguments, where None means left out. Raises `ProxyConfigError`."""
    in_job = variables.GROUP in environ
    job = _json(environ, variables.FAULT_TOLERANCE)
    cache = job.get("messageCache", {})
    is_learner = environ.get(variables.ROLE) == "learner"

    def choose(argument: str, from_job: Any, default: Any = None) -> Any:
        value = next((v for v in (given.get(argument), from_job, default) if v is not None), None)
        if value is None:
            raise ProxyConfigError(f"{argument} is required outside a job")
        return value

    def number(argument: str, from_job: Any, default: float, least: float, most: float = math.inf) -> Any:
        value = choose(argument, from_job, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
            raise ProxyConfigError(f"{argument} should be a number from {least} to {most}; found {value!r}")
        return value

    def text(argument: str, variable: str) -> str:
        value = choose(argument, environ.get(variable))
        if not isinstance(value, str) or not value or "\0" in value:
            raise ProxyConfigError(f"{argument} should be a name; found {value!r}")
        return value

    component_type = text("component_type", variables.ROLE)
    expected = _counts("expected_peers", choose("expected_peers", _json(environ, variables.EXPECTED_PEERS) or None))
    enabled = bool(choose("enable_rejoin", job.get("enableRejoin"), False))
    cached = enabled and choose("enable_message_cache_for_rejoin", cache.get("enabled"), False)
    cache_length = int(number("max_length_for_message_cache", cache.get("maxLength"), 1024, 1))
    minimal = given.get("minimal_peers")
    if isinstance(minimal, Mapping) and component_type not in expected:  # All roles may share one mapping.
        minimal = {kind: count for kind, count in minimal.items() if kind != component_type}
    policy = RejoinPolicy(
        enabled=enabled,
        minimal_peers=_minimal(minimal, job.get("minimalPeers", 1) if is_learner else 1, expected),
        enforces_minimal_peers=is_learner or not in_job,
        timeout=number("timeout_for_minimal_peer_number", job.get("timeoutForMinimalPeersSeconds"), 300, 0),
        lifetime=number("peers_catch_lifetime", job.get("peerTimeoutSeconds"), 10, 0.1, 86400),
        cache_length=cache_length if cached else 0,
        max_returns=math.inf if in_job else number("max_rejoin_times", None, 5, 0),
        forget_lost=not in_job and bool(given.get("is_remove_failed_container")),
        max_message_bytes=number("max_message_bytes", job.get("maxMessageBytes"), MAX_MESSAGE_BYTES, 1),
    )
    supervised = {"max_rejoin_times": "maxRejoinTimes", "is_remove_failed_container": "removeFailedContainers"}
    return Settings(
        group=text("group_name", variables.GROUP),
        name=environ.get(variables.COMPONENT_NAME) or f"{component_type}_proxy_{new_id()[:12]}",
        type=component_type,
        incarnation=int(environ.get(variables.INCARNATION, 0)),
        expected=expected,
        registry_url=_url(choose("redis_address", environ.get(variables.REGISTRY), "redis://localhost:6379")),
        security=Security(
            choose("token", environ.get(variables.TOKEN), ""), environ.get(variables.ENCRYPTION) == "curve"
        ),
        policy=policy,
        job_group=environ.get(variables.GROUP),
        is_learner=is_learner,
        job_actors=_json(environ, variables.EXPECTED_PEERS).get("actor", 0),
        overridden=[
            f"{argument}={given[argument]} has no effect in a job: spec.faultTolerance.{field} is {job[field]}"
            for argument, field in supervised.items()
            if field in job and given.get(argument) not in (None, job[field])
        ],
    )


def own_host(registry_url: str, environ: Mapping[str, str]) -> str:
    """Returns the address to listen on: the one that reaches the registry, since peers can reach that too."""
    if host := environ.get(variables.HOST):
        return host
    location = urlsplit(registry_url)
    if location.scheme not in ("redis", "rediss"):
        return "127.0.0.1"
    addresses = socket.getaddrinfo(location.hostname or "localhost", location.port or 6379, type=socket.SOCK_DGRAM)
    family, _, _, _, address = min(addresses, key=lambda found: found[0] != socket.AF_INET)
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(address)  # Chooses a route, and sends nothing.
        return str(probe.getsockname()[0])


def _json(environ: Mapping[str, str], variable: str) -> dict[str, Any]:
    try:
        return dict(json.loads(environ.get(variable, "{}")))
    except (ValueError, TypeError):
        raise ProxyConfigError(f"{variable} should hold a JSON object") from None


def _url(address: Any) -> str:
    if isinstance(address, str):
        return address if "://" in address else f"redis://{address}"
    if isinstance(address, tuple | list) and len(address) == 2 and isinstance(address[0], str):
        host, port = address
        return f"redis://{f'[{host}]' if ':' in host else host}:{port}"
    raise ProxyConfigError("redis_address should be (host, port) or a URL")


def _counts(argument: str, counts: Any) -> dict[str, int]:
    if not isinstance(counts, Mapping) or not all(
        isinstance(kind, str) and type(count) is int and count >= 0 for kind, count in counts.items()
    ):
        raise ProxyConfigError(f"{argument} should map peer types to counts; found {counts!r}")
    return dict(counts)


def _minimal(given: Any, from_job: int, expected: dict[str, int]) -> dict[str, int]:
    """Returns the minimum for each type. A type with no expected peers needs none, and any other at least one."""
    if given is None:
        return {kind: min(from_job, count) for kind, count in expected.items() if count and kind != "evaluator"}
    asked: dict[str, int] | None = None
    if type(given) is int and 0 <= given <= max([1, *expected.values()]):
        asked = {kind: min(given, count) for kind, count in expected.items()}
    elif isinstance(given, Mapping):
        asked = _counts("minimal_peers", given)
    if asked is None or any(kind not in expected or count > expected[kind] for kind, count in asked.items()):
        raise ProxyConfigError(f"minimal_peers should be counts within expected_peers ({expected}); found {given!r}")
    return {kind: max(asked.get(kind, 1), 1) for kind, count in expected.items() if count}
