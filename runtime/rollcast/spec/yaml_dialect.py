"""YAML as kubectl reads it, so that one file means one job on a laptop and on a cluster."""

import codecs
import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from rollcast.spec.problems import FieldPath, JobError, Problem, refusal

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 40
MAX_VALUES = 100_000

_TRUE = {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"}
_FALSE = {"n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"}
_NULL = {"", "~", "null", "Null", "NULL"}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[1-9][0-9]*|0)")
_OLD_OCTAL = re.compile(r"[-+]?0[0-7]+")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_PLAIN = "?"
_STANDARD = "tag:yaml.org,2002:"


@dataclass
class Document:
    """One YAML document as JSON values, with the line number of each field."""

    value: Any = None
    lines: dict[FieldPath, int] = field(default_factory=dict)


def decode(data: bytes) -> str:
    """Decodes a file that is in UTF-8, or in UTF-16 with a byte-order mark. Raises JobError."""
    if len(data) > MAX_BYTES:
        raise refusal(f"the file is larger than {MAX_BYTES:,} bytes")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise refusal("the file is not UTF-8 or UTF-16 text", data.count(b"\n", 0, error.start) + 1) from None


def read_documents(text: str) -> list[Document]:
    """Parses every YAML document in `text`. Raises JobError."""
    if text.lstrip().startswith("{") and _is_json(text):
        # JSON allows tabs between tokens, where PyYAML does not. Its strings cannot hold a raw tab.
        text = text.replace("\t", " ")
    try:
        loader = _Composer(text)
        builder, documents = _Builder(), []
        while loader.check_node():
            document = Document()
            document.value = builder.build(loader.get_node(), (), document.lines)
            documents.append(document)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise refusal(f"not valid YAML: {cause}", mark.line + 1 if mark else None) from None
    except yaml.reader.ReaderError as error:
        raise refusal("not valid YAML: it has a control character", text.count("\n", 0, error.position) + 1) from None
    except (OverflowError, ValueError) as error:
        if isinstance(error, JobError):
            raise
        raise refusal("not valid YAML: it has an escape or a version that is out of range", loader.line + 1) from None
    return documents


def write(value: object) -> str:
    """Returns YAML that `read_documents` and kubectl both read back as `value`."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=False, width=120)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _parse_scalar(text: str) -> Any:
    """The value of an unquoted scalar. Whole floats become integers, as they do on their way to the API server."""
    if text in _NULL:
        return None
    if text in _TRUE or text in _FALSE:
        return text in _TRUE
    if _NOT_FINITE.fullmatch(text):
        return math.nan
    digits = text.replace("_", "")
    if text[0] == "_" or len(digits) > 400:
        return text
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _OLD_OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _FLOAT.fullmatch(digits):
        number = float(digits)
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


class _Composer(yaml.SafeLoader):
    """Leaves plain scalars unresolved, and refuses a deep or huge file before reading the rest of it."""

    depth = 0
    count = 0

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode:
            return _PLAIN if implicit[0] else _STANDARD + "str"
        return _STANDARD + ("seq" if kind is yaml.SequenceNode else "map")

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.count += 1
        _check_limits(self.depth, self.count, self.line + 1)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _check_limits(depth: int, count: int, line: int) -> None:
    if depth > MAX_DEPTH:
        raise refusal(f"the file is nested more than {MAX_DEPTH} deep", line)
    if count > MAX_VALUES:
        raise refusal(f"the file has more than {MAX_VALUES:,} values, counting what its aliases repeat", line)


class _Builder:
    """Expands nodes into values, within the same limits: an alias can repeat a lot, or contain itself."""

    def __init__(self) -> None:
        self._count = 0

    def build(self, node: Any, path: FieldPath, lines: dict[FieldPath, int], depth: int = 1) -> Any:
        self._count += 1
        line = node.start_mark.line + 1
        _check_limits(depth, self._count, line)
        lines.setdefault(path, line)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, index), lines, depth + 1) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, lines, depth)
        if node.tag == _STANDARD + "str":
            return _join_surrogates(node.value, path, line)
        if node.tag != _PLAIN and node.tag.removeprefix(_STANDARD) not in ("int", "float", "bool", "null"):
            raise JobError([Problem(path, f"the tag {node.tag} is not supported", line)])
        value = _parse_scalar(node.value)
        if isinstance(value, float) and not math.isfinite(value):
            raise JobError([Problem(path, f"should be a finite number; found {node.value}", line)])
        return value

    def _mapping(self, node: Any, path: FieldPath, lines: dict[FieldPath, int], depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                raise JobError([Problem(path, "has a key that is not text", line)])
            if key_node.tag == _PLAIN and key_node.value == "<<":
                sources = self.build(value_node, path, {}, depth + 1)
                for source in sources if isinstance(sources, list) else [sources]:
                    if not isinstance(source, dict):
                        raise JobError([Problem(path, "can only merge (<<) mappings", line)])
                    merged = source | merged
                continue
            key = self.build(key_node, path, {}, depth)
            key = key if isinstance(key, str) else json.dumps(key)
            if key in own:
                raise JobError([Problem((*path, key), f"is repeated; it is also on line {lines[*path, key]}", line)])
            lines[*path, key] = line
            own[key] = self.build(value_node, (*path, key), lines, depth + 1)
        return merged | own


def _join_surrogates(text: str, path: FieldPath, line: int) -> str:
    """JSON writes a character beyond U+FFFF as two escapes, which PyYAML leaves apart."""
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise JobError([Problem(path, "has an escape that is half of a character", line)]) from None


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar(_STANDARD + "str", text, style=None if _parse_scalar(text) == text else '"')


_Dumper.add_representer(str, _Dumper.represent_text)
