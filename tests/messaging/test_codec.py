import collections
import contextlib
import dataclasses
import enum
import sys
from decimal import Decimal

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from rollcast.messaging.codec import MAX_DEPTH, OWN_FRAME_BYTES, Packer, unpack
from rollcast.messaging.errors import CodecError


class Colour(enum.IntEnum):
    RED = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Step:
    reward: float
    colour: Colour


@dataclasses.dataclass
class Doubled:
    number: int

    def __post_init__(self):
        self.number *= 2
        self.squared = self.number**2


Point = collections.namedtuple("Point", "x y")


def round_trip(value, **options):
    body, frames = Packer(**options).pack(value)
    return unpack(body, [bytes(frame) for frame in frames], **options)


def typed(value):
    """Equal only if the types are: 1, 1.0 and True all differ."""
    if isinstance(value, dict):
        return dict, [(typed(key), typed(item)) for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return type(value), sorted(repr(typed(item)) for item in value)
    return (type(value), [typed(item) for item in value]) if isinstance(value, list | tuple) else repr(value)


atoms = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
keys = st.recursive(atoms, lambda inner: st.tuples(inner, inner) | st.frozensets(inner), max_leaves=3)
values = st.recursive(
    keys | st.sets(keys, max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, database=None)
@given(values)
def test_plain_values_arrive_with_their_types(value):
    assert typed(round_trip(value)) == typed(value)


@settings(derandomize=True, deadline=None, database=None)
@given(npst.arrays(npst.nested_dtypes(max_leaves=3), npst.array_shapes(min_dims=0, min_side=0, max_side=3)))
def test_arrays_of_any_dtype_and_shape_arrive_writable(array):
    arrived = round_trip(array)
    assert (arrived.dtype, arrived.shape, arrived.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert arrived.flags.writeable


@pytest.mark.parametrize(
    "value",
    [np.float32(1.5), np.int8(-3), np.bool_(True), np.str_("x"), Colour.RED, Step(1.0, Colour.RED), Point(1, (2,))],
    ids=repr,
)
def test_scalars_enums_and_dataclasses_keep_their_class(value):
    assert typed(round_trip({value: [value]})) == typed({value: [value]})


def test_a_dataclass_arrives_with_all_its_attributes_and_is_not_initialized_twice():
    assert vars(round_trip(Doubled(1))) == {"number": 2, "squared": 4}


def test_any_mapping_arrives_as_a_dict():
    assert typed(round_trip(collections.defaultdict(list, {1: [2]}))) == typed({1: [2]})


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool, torch.int64, torch.complex64])
@pytest.mark.parametrize("shape", [(), (0,), (300, 300)])
def test_tensors_keep_their_dtype(dtype, shape):
    tensor = (torch.rand(shape) * 9).to(dtype).t()
    arrived = round_trip(tensor)
    assert arrived.dtype == dtype
    assert torch.equal(arrived, tensor)


def test_a_state_dict_loads_into_another_network():
    source, target = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    target.load_state_dict(round_trip(source.state_dict()))
    assert torch.equal(source.weight, target.weight)


def test_a_large_array_travels_in_its_own_frame_as_it_was_at_the_call():
    array = np.arange(OWN_FRAME_BYTES).reshape(4, -1).T
    body, frames = Packer().pack({"x": array})
    expected, array[:] = array.copy(), 0
    assert len(body) < 100
    assert np.array_equal(unpack(body, frames)["x"], expected)


@pytest.mark.parametrize(
    ("value", "named"),
    [(Decimal(1), "decimal.Decimal"), ([{"f": len}], "builtin_function"), (np.array([None]), "object")],
)
def test_anything_else_is_refused_by_its_type(value, named):
    with pytest.raises(CodecError, match=named):
        Packer().pack(value)


def test_pickle_needs_both_ends():
    assert round_trip(Decimal("1.5"), allow_pickle=True) == Decimal("1.5")
    with pytest.raises(CodecError, match="both ends"):
        unpack(*Packer(allow_pickle=True).pack(Decimal(1)))


def test_a_class_that_the_receiver_lacks_is_not_imported():
    body, _ = Packer().pack(Colour.RED)
    kind, _, name, value = msgspec.msgpack.decode(body)
    with pytest.raises(CodecError, match=r"has not imported turtledemo\.Colour"):
        unpack(msgspec.msgpack.encode([kind, "turtledemo", name, value]), [])
    assert "turtledemo" not in sys.modules


def test_nesting_has_a_limit_that_also_stops_cycles():
    deep, cycle = 1, []
    cycle.append(cycle)
    for _ in range(MAX_DEPTH):
        deep = [deep]
    assert round_trip(deep) == deep
    for value in ([[[deep]]], cycle):
        with pytest.raises(CodecError, match=f"more than {MAX_DEPTH} deep"):
            Packer().pack(value)


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0), st.integers(0, 255))
def test_damaged_bytes_raise_only_codec_errors(position, byte):
    body = bytearray(Packer().pack([np.arange(3), {(1, 2): {3}}, Step(1.0, Colour.RED)])[0])
    with pytest.raises(CodecError):
        unpack(bytes(body[: position % len(body)]), [])
    body[position % len(body)] = byte
    with contextlib.suppress(CodecError):  # Some changes leave a valid payload.
        unpack(bytes(body), [])
