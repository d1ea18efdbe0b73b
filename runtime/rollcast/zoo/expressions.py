"""Reads the Python expressions that the Zoo keeps in strings, such as `dict(net_arch=[64, 64])`. It runs none."""

import ast
from dataclasses import dataclass
from typing import Any

MAX_LENGTH = 4096


@dataclass(frozen=True)
class Code:
    """A part of an expression that is not plain data, such as `nn.ReLU`."""

    text: str

    def __repr__(self) -> str:
        return self.text


def read_expression(value: Any) -> Any:
    """Returns the data that a string spells out. Anything else is returned as it is. Raises ValueError."""
    if not isinstance(value, str):
        return value
    if len(value) > MAX_LENGTH:
        raise ValueError(f"has {len(value):,} characters, above the limit of {MAX_LENGTH:,}")
    try:
        return _data(ast.parse(value.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("is not a Python expression, or is nested too deep") from None


def _data(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict" and not node.args:
        if all(keyword.arg for keyword in node.keywords):
            return {keyword.arg: _data(keyword.value) for keyword in node.keywords}
    elif isinstance(node, ast.Dict):
        if all(isinstance(key, ast.Constant) for key in node.keys):
            return {_data(key): _data(value) for key, value in zip(node.keys, node.values, strict=True) if key}
    elif isinstance(node, ast.List | ast.Tuple):
        return [_data(item) for item in node.elts]
    elif isinstance(node, ast.Constant) and isinstance(node.value, int | float | str | None):
        return node.value
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        number = _data(node.operand)
        return -number if isinstance(number, int | float) else Code(f"-{number!r}")
    return Code(ast.unparse(node))
