"""What a pod takes from a node and from a ResourceQuota, worked out as Kubernetes does."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from rollcast_operator.manifests.layers import items_of
from rollcast_operator.settings import Json

Amounts = Counter[str]
"""Amounts by their names in a quota, such as requests.cpu, in thousandths of a unit."""

_QUANTITY = re.compile(r"\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2}|[numkMGTPE]|[KMGTPE]i|)")
_FACTORS = {
    **{suffix: Decimal(1000) ** (power - 3) for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"])},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}


@lru_cache(maxsize=1024)
def thousandths(quantity: str) -> int:
    """Parses a Kubernetes quantity. One that is not valid counts as 0, since the API server will refuse its pod."""
    if not (found := _QUANTITY.fullmatch(quantity)):
        return 0
    return math.ceil(1000 * Decimal(found[1]) * (_FACTORS.get(found[2]) or Decimal(f"1{found[2]}")))


def format_amount(name: str, amount: int) -> str:
    """Writes an amount as a quota's messages do, such as requests.memory=512Mi."""
    if amount % 1000:
        return f"{name}={amount}m"
    units = [one for one in ("Ti", "Gi", "Mi") if amount and amount % (1000 * _FACTORS[one]) == 0]
    return f"{name}={amount // 1000 // int(_FACTORS[units[0]])}{units[0]}" if units else f"{name}={amount // 1000}"


@dataclass(frozen=True)
class PodSize:
    """All that decides which quotas a pod counts against, and which other pods it competes with for nodes."""

    amounts: tuple[tuple[str, int], ...] = (("pods", 1000),)
    scopes: frozenset[str] = frozenset()
    priority_class: str = ""
    node_selector: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, spec: Json, defaults: Json | None = None) -> "PodSize":
        """Reads a pod's spec. `defaults` has the requests and limits that a LimitRange gives its containers."""
        running, peak = Amounts(), Amounts()
        for container in items_of(spec, "initContainers"):
            if container.get("restartPolicy") == "Always":
                running.update(_amounts_of(container, defaults or {}))
            else:
                peak |= running + _amounts_of(container, defaults or {})
        for container in items_of(spec):
            running.update(_amounts_of(container, defaults or {}))
        amounts = dict(running | peak) | _amounts_of(spec, {})
        best_effort = not any(name.endswith((".cpu", ".memory")) for name in amounts)
        for name, value in _mapping(spec.get("overhead")).items():
            amounts[f"requests.{name}"] = amounts.get(f"requests.{name}", 0) + thousandths(str(value))
        scopes = {
            "BestEffort" if best_effort else "NotBestEffort",
            "Terminating" if spec.get("activeDeadlineSeconds") else "NotTerminating",
        }
        size = cls(
            tuple(sorted((amounts | {"pods": 1000, "count/pods": 1000}).items())),
            frozenset(scopes),
            str(spec.get("priorityClassName") or ""),
            tuple(sorted((key, str(value)) for key, value in _mapping(spec.get("nodeSelector")).items())),
        )
        return _shared(size)

    def takes(self, resources: Iterable[str]) -> bool:
        """Whether the pod takes any of these resources of a node, such as cpu or pods."""
        amounts = dict(self.amounts)
        return any(name == "pods" or amounts.get(f"requests.{name}") for name in resources)

    def may_share_a_node(self, other: "PodSize") -> bool:
        theirs = dict(other.node_selector)
        return all(theirs.get(key, value) == value for key, value in self.node_selector)


@lru_cache(maxsize=1024)
def _shared(size: PodSize) -> PodSize:
    """Most pods have one of a few sizes, so equal sizes are one object."""
    return size


@dataclass(frozen=True)
class Quota:
    """The limits of a ResourceQuota, and how much of each is used."""

    name: str
    hard: Mapping[str, int]
    used: Mapping[str, int]
    selectors: tuple[tuple[str, str, tuple[str, ...]], ...] = ()
    """The scope, the operator and the values of each condition that a pod must meet to count."""

    @classmethod
    def read(cls, document: Json) -> "Quota":
        spec = document.get("spec", {})
        given = spec.get("scopeSelector", {}).get("matchExpressions", ())
        selectors = [(one["scopeName"], one["operator"], tuple(one.get("values", ()))) for one in given]
        selectors += [(scope, "Exists", ()) for scope in spec.get("scopes", ())]
        hard, used = (
            {_full_name(name): thousandths(str(value)) for name, value in amounts.items()}
            for amounts in (spec.get("hard", {}), document.get("status", {}).get("used", {}))
        )
        return cls(document["metadata"]["name"], hard, used, tuple(selectors))

    def charge(self, pod: PodSize) -> dict[str, int]:
        """What the pod takes of each of this quota's limits."""
        if not all(_in_scope(pod, *selector) for selector in self.selectors):
            return {}
        return {name: amount for name, amount in pod.amounts if amount and name in self.hard}


def container_defaults(limit_ranges: Iterable[Json]) -> Json:
    """The requests and limits that a namespace's LimitRanges give to a container that states none."""
    defaults: Json = {"requests": {}, "limits": {}}
    for limit_range in limit_ranges:
        for limit in limit_range["spec"].get("limits") or ():
            if limit["type"] == "Container":
                defaults["requests"] |= limit.get("defaultRequest", {})
                defaults["limits"] |= limit.get("default", {})
    return defaults


def _amounts_of(holder: Json, defaults: Json) -> Amounts:
    resources = _mapping(holder.get("resources"))
    if not (resources or defaults):
        return Amounts()
    limits = _mapping(resources.get("limits"))
    given = {
        "requests": defaults.get("requests", {}) | limits | _mapping(resources.get("requests")),
        "limits": defaults.get("limits", {}) | limits,
    }
    return Counter({f"{kind}.{name}": thousandths(str(v)) for kind, one in given.items() for name, v in one.items()})


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _full_name(name: str) -> str:
    is_short = name in ("cpu", "memory", "ephemeral-storage") or name.startswith("hugepages-")
    return f"requests.{name}" if is_short else name


def _in_scope(pod: PodSize, scope: str, operator: str, values: tuple[str, ...]) -> bool:
    if scope != "PriorityClass":
        return scope in pod.scopes
    holds = pod.priority_class in values if operator in ("In", "NotIn") else bool(pod.priority_class)
    return holds == (operator in ("In", "Exists"))
