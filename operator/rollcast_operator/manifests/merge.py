"""Lays one pod over another, much as `kubectl patch` would."""

from typing import Any

# The lists whose items are matched by a key. Tolerations add up, and any other list is replaced.
_KEYS = {
    "containers": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "ports": "name",
    "volumeMounts": "mountPath",
    "volumes": "name",
}


def merge(base: Any, over: Any, field: str = "") -> Any:
    """`over` wins. It may have any shape: the API server is the judge of the result, and names the mistake."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: merge(base.get(name), value, name) for name, value in over.items()}
    if isinstance(base, list) and isinstance(over, list):
        if field in ("tolerations", "envFrom"):
            return base + over
        if field in _KEYS:
            return _by_key(base, over, field)
    return over


def _by_key(base: list[Any], over: list[Any], field: str) -> list[Any]:
    def key(item: Any) -> str | None:
        value = item.get(_KEYS[field]) if isinstance(item, dict) else None
        return value if isinstance(value, str) else None

    if field == "containers":
        # Containers start in order, and whoever lists a sidecar first means that.
        ours = {key(item): item for item in base}
        listed = {key(item) for item in over}
        return [item for item in base if key(item) not in listed] + [merge(ours.get(key(item)), item) for item in over]
    # Replaced whole, as a variable or a volume has one source; and in place, as $(NAME) sees only earlier variables.
    theirs = {key(item): item for item in over if key(item)}
    known = {key(item) for item in base if key(item)}
    return [theirs.get(key(item), item) for item in base] + [item for item in over if key(item) not in known]
