"""Whatever they are given, the readers of messages, stored files and jobs return a value or raise their own error."""

import copy
import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rollcast import Message
from rollcast.errors import UnfixableError
from rollcast.messaging import wire
from rollcast.messaging.codec import Packer, unpack
from rollcast.messaging.errors import CodecError
from rollcast.models.dist_context import SINGLE_LEARNER
from rollcast.policies.policy import Team
from rollcast.policies.policy_file import read_policy
from rollcast.spec.code_files import config_map_of
from rollcast.spec.loader import dump_job, load_job
from rollcast.spec.problems import JobError
from rollcast.spec.validation import warnings
from rollcast.storage.envelope import DamagedError, encode_file, read_file
from rollcast.storage.fence import Fence
from rollcast.training.learner.resume import resume

ROOT = Path(__file__).parent.parent
FORMATS = ROOT / "tests/storage"
fuzz = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

WORDS = st.sampled_from(
    ["", "<f4", "O", "[", "V0", "builtins", "int", "Box", "Dict", "ppo", "TrainingJob", "List", "a:b"]
)
ATOMS = st.none() | st.booleans() | st.integers(-2, 16) | st.integers(-(2**63), 2**63 - 1) | WORDS | st.text(max_size=4)
JUNK = ATOMS | st.floats(allow_nan=False, allow_infinity=False)
for _ in range(2):
    JUNK = JUNK | st.lists(JUNK, max_size=4) | st.dictionaries(WORDS, JUNK, max_size=3)
EDITS = st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 4), st.binary(max_size=4)), min_size=1, max_size=4)
YAML_FRAGMENTS = [
    *("&a ", "*a", "<<: ", "!!", "? ", "- ", "\t", "---\n", "%YAML 9", "{", "[", "]", "'"),
    *('"\\U', '"\\UFFFFFFFF"', "|9", "\r", "\n", " ", "#", "0"),
]
YAML_SCALARS = (
    st.sampled_from(["0o7", "017", "0x1F", "1_0", "1e3", "1e-400", "1e400", "-0.0", ".nan", "~", "no", "12:30", "<<"])
    | st.sampled_from(["!!str 1", "!!int a", "!!float ''", "&a [*a]", "9" * 500, '"\\ud800"', '"\\0"', "{<<: {}}"])
    | st.integers(-1, 100).map(str)
    | st.floats().map(repr)
    | st.text(max_size=4)
)
OVERRIDE_PATHS = [
    *("spec", "metadata.labels", "spec.actor.replicas", "spec.actor.resources", "spec.training.seed"),
    *("spec.training.env.kwargs", "spec.training.env.kwargs.wind", "spec.training.env.wrappers"),
    "spec.training.algorithm.ppo.clipRange",
]


def edited(data, edits):
    for place, removed, added in edits:
        place %= len(data) + 1
        data = data[:place] + added + data[place + removed :]
    return data


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(item)


def mutated(document, data):
    """With one value, anywhere in it, replaced or removed."""
    holder, key = data.draw(st.sampled_from(list(places(document))))
    if data.draw(st.booleans()):
        holder[key] = data.draw(JUNK)
    else:
        del holder[key]
    return document


def decode(head, frames=()):
    if isinstance(packet := wire.decode(head), wire.Data):
        with suppress(CodecError):
            return wire.decode_message(packet, frames, "a", "b", allow_pickle=False)
    return None


PAYLOAD = {"array": np.arange(9000), "small": np.ones((2, 1), "f4"), "set": {(1, 2**70)}, "kind": wire.SessionType.TASK}
DATA, FRAMES = wire.encode_message(Message("tag", "a", "b", PAYLOAD), "a", Packer())


@settings(fuzz, max_examples=400)
@given(EDITS, st.binary(max_size=40))
def test_the_decoder_on_damaged_bytes(edits, noise):
    assert decode(wire.encode(DATA), FRAMES).payload["set"] == PAYLOAD["set"]
    decode(edited(wire.encode(DATA), edits), FRAMES)
    decode(wire.encode(DATA), [noise])
    decode(noise)


@settings(fuzz, max_examples=300)
@given(st.data())
def test_the_decoder_on_well_formed_nonsense(data):
    with suppress(CodecError):
        unpack(msgspec.msgpack.encode(mutated(msgspec.msgpack.decode(DATA.body), data)), FRAMES)
    decode(msgspec.msgpack.encode(mutated(msgspec.msgpack.decode(wire.encode(DATA)), data)), FRAMES)


def resealed(path, kind, data):
    """It keeps a good checksum, so that the damage reaches the code behind that."""
    content, arrays = read_file(path, kind, 99)
    if data.draw(st.booleans()):
        content = mutated(content, data)
    else:
        name = data.draw(st.sampled_from(sorted(arrays)))
        array = arrays.pop(name)
        arrays |= data.draw(
            st.sampled_from([{}, {name: array.ravel()[:1]}, {name: array[..., None]}, {name: array != 0}])
        )
    return encode_file(kind, 1, content, arrays)


@pytest.mark.parametrize("run", ["format-1/dqn-agents", "format-2/memory"])
@settings(fuzz, max_examples=60)
@given(data=st.data())
def test_the_checkpoint_reader(tmp_path, run, data):
    folder = shutil.copytree(FORMATS / run, tmp_path / "run", dirs_exist_ok=True)
    newest = max(folder.glob("checkpoints/*.safetensors"))
    if data.draw(st.integers(0, 3)):
        newest.write_bytes(resealed(newest, "checkpoint", data))
    else:
        newest.write_bytes(edited(newest.read_bytes(), data.draw(EDITS)))
    fence = Fence.acquire(folder, "run", 1)
    with suppress(UnfixableError):
        training = load_job(folder / "job.yaml").spec.training
        assert resume(training, fence, {}, SINGLE_LEARNER, print).to_checkpoint()
    fence.close()


@pytest.mark.parametrize("run", ["format-1/sac", "format-2/memory"])
@settings(fuzz, max_examples=80)
@given(data=st.data())
def test_the_policy_reader(tmp_path, run, data):
    (tmp_path / "policy.safetensors").write_bytes(resealed(FORMATS / run / "policy.safetensors", "policy", data))
    with suppress(DamagedError, UnfixableError):
        weights, _ = read_policy(tmp_path)
        for policy in Team(weights).policies:
            policy._act_packed(policy.spaces.placeholder()[None])


def is_valid_job(path, text, overrides=()):
    """Whether the loader accepts `text`. A job that it accepts must also survive being written and read again."""
    path.write_bytes(text)
    try:
        job = load_job(path, overrides)
        config_map_of(job, path)
    except JobError:
        return False
    warnings(job)
    path.write_text(dump_job(job))
    assert load_job(path) == job
    return True


def share_of_valid_jobs(path, mutants):
    """Gives the loader many texts, each with its overrides. A low share means that they do not test much of it."""
    verdicts = []

    @settings(fuzz, max_examples=JOB_EXAMPLES)
    @given(mutants)
    def load(mutant):
        verdicts.append(is_valid_job(path, *mutant))

    load()
    return sum(verdicts) / len(verdicts)


JOB_EXAMPLES = 200
JOB_TEXT = (ROOT / "runtime/rollcast/cli/project/job.yaml").read_bytes().replace(b"@NAME@", b"drone")
JOB_OBJECTS = {
    "kind": "List",
    "items": [
        load_job(FORMATS / "format-2/memory/job.yaml").document(),
        {"kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a.py": ""}, "binaryData": {"b": "AA=="}},
    ],
}
JOB_OBJECTS["items"][0]["spec"] |= {
    "code": {"configMap": "a"},
    "storage": {"url": "s3://a/b"},
    "actor": {"env": [{"name": "A"}]},
}


@st.composite
def jobs_with_damaged_text(draw):
    position = st.integers(0, len(JOB_TEXT))
    insertion = st.tuples(position, st.just(0), st.sampled_from(YAML_FRAGMENTS).map(str.encode))
    replacement = st.tuples(position, st.integers(0, 4), st.binary(max_size=4))
    return edited(JOB_TEXT, draw(st.lists(insertion | replacement, min_size=1, max_size=3))), ()


@st.composite
def jobs_with_another_scalar(draw):
    value = draw(st.sampled_from(list(re.finditer(rb"(?<=: )[\w.-]+", JOB_TEXT))))
    return edited(JOB_TEXT, [(value.start(), len(value[0]), draw(YAML_SCALARS).encode())]), ()


@st.composite
def jobs_with_another_value(draw):
    return json.dumps(mutated(copy.deepcopy(JOB_OBJECTS), draw(st.data()))).encode(), ()


@st.composite
def jobs_with_an_override(draw):
    path = draw(st.sampled_from(OVERRIDE_PATHS)) + draw(st.sampled_from(["", "", "", ".", ".a", "[0]", "[9]", "="]))
    return JOB_TEXT, [f"{path}={draw(YAML_SCALARS | JUNK.map(json.dumps))}"]


@pytest.mark.parametrize("text", [JOB_TEXT, json.dumps(JOB_OBJECTS).encode()], ids=["text", "objects"])
def test_the_jobs_that_are_mutated_are_valid(tmp_path, text):
    assert is_valid_job(tmp_path / "job.yaml", text)


@pytest.mark.parametrize(
    "mutants", [jobs_with_damaged_text, jobs_with_another_scalar, jobs_with_another_value, jobs_with_an_override]
)
def test_the_job_loader_near_a_valid_job(tmp_path, mutants):
    assert 0.05 < share_of_valid_jobs(tmp_path / "job.yaml", mutants()) < 0.9
