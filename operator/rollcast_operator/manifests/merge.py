"""Merges one pod manifest into another, much as `kubectl patch` would."""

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


def merge(base: Any, overlay: Any, field: str = "") -> Any:
    """Merges two values of the field named `field`. Where they conflict, `overlay` wins.

    The overlay comes from a user and may have any shape. The API server validates the result and names any mistake.
    """
    if isinstance(base, dict) and isinstance(overlay, dict):
        merged = base | overlay
        for name in base.keys() & overlay.keys():
            merged[name] = merge(base[name], overlay[name], name)
        return merged
    if isinstance(base, list) and isinstance(overlay, list):
        if field in ("tolerations", "envFrom"):
            return base + overlay
        if field in _KEYS:
            return _by_key(base, overlay, field)
    return overlay


def _by_key(base: list[Any], overlay: list[Any], field: str) -> list[Any]:
    ours, theirs = _with_keys(base, _KEYS[field]), _with_keys(overlay, _KEYS[field])
    known, given = dict(ours), dict(theirs)
    if field == "containers":
        # Containers start in order, so a sidecar that the user lists first must stay first.
        return [item for key, item in ours if key not in given] + [merge(known.get(key), item) for key, item in theirs]
    # An item is replaced whole, because a variable or a volume has only one source. It keeps its position, because
    # $(NAME) can refer only to earlier variables.
    replaced = [given.get(key, item) if key else item for key, item in ours]
    return replaced + [item for key, item in theirs if not key or key not in known]


def _with_keys(items: list[Any], field: str) -> list[tuple[str | None, Any]]:
    """Pairs each item with the value of its key field, or with None if it is malformed."""
    return [
        (item[field] if isinstance(item, dict) and isinstance(item.get(field), str) else None, item) for item in items
    ]
