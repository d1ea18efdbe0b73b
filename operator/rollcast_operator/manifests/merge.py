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
        return base | {name: merge(base.get(name), value, name) for name, value in overlay.items()}
    if isinstance(base, list) and isinstance(overlay, list):
        if field in ("tolerations", "envFrom"):
            return base + overlay
        if field in _KEYS:
            return _by_key(base, overlay, field)
    return overlay


def _by_key(base: list[Any], overlay: list[Any], field: str) -> list[Any]:
    def key(item: Any) -> str | None:
        value = item.get(_KEYS[field]) if isinstance(item, dict) else None
        return value if isinstance(value, str) else None

    if field == "containers":
        # Containers start in order, so a sidecar that the user lists first must stay first.
        ours = {key(item): item for item in base}
        listed = {key(item) for item in overlay}
        return [item for item in base if key(item) not in listed] + [
            merge(ours.get(key(item)), item) for item in overlay
        ]
    # An item is replaced whole, because a variable or a volume has only one source. It keeps its position, because
    # $(NAME) can refer only to earlier variables.
    theirs = {key(item): item for item in overlay if key(item)}
    known = {key(item) for item in base if key(item)}
    return [theirs.get(key(item), item) for item in base] + [item for item in overlay if key(item) not in known]
