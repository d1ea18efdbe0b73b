import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rollcast.spec import yaml_dialect
from rollcast.spec.loader import dump_job, load_job
from rollcast.spec.problems import JobError

EXAMPLE = Path(__file__).parents[2] / "examples/cartpole.yaml"
TEXT = EXAMPLE.read_text()


@pytest.fixture
def load(tmp_path):
    def load(content, *overrides):
        path = tmp_path / "job.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_job(path, overrides)

    return load


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("1e5", 100_000), ("1_000", 1000), ("0x10", 16), ("yes", True), ("'1e-3'", "1e-3"), ("~", None)],
)
def test_scalars_mean_what_they_mean_to_kubectl(text, value):
    assert repr(yaml_dialect.read_documents(f"key: {text}")[0].value["key"]) == repr(value)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        f"kind: ConfigMap\n---\n{TEXT}---\n",
        f"{TEXT}status: {{phase: Running}}\n",
        json.dumps(load_job(EXAMPLE).document(), indent="\t"),
        dump_job(load_job(EXAMPLE)),
    ],
    ids=["windows", "utf-16", "other documents", "status", "json", "resolved"],
)
def test_other_encodings_and_formats_give_the_same_job(load, content):
    assert load(content) == load_job(EXAMPLE)


@settings(derandomize=True, deadline=None, database=None)
@given(st.text() | st.sampled_from(["1e3", "no", "0o7", "1_0", "<<", "=", ".inf", "12:30", "\x85"]))
def test_any_text_is_written_so_that_it_reads_back(text):
    assert yaml_dialect.read_documents(yaml_dialect.write({text: [text]}))[0].value == {text: [text]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        ("[1]", "a job is a mapping"),
        ("a: [", "not valid YAML"),
        (b"a: 1\nb: \xff", r"not UTF-8 or UTF-16 text \(line 2\)"),
        (TEXT.replace("    seed: 1\n", "    seed: 1\n    seed: 2\n"), r"spec.training.seed: is repeated.*\(line 11\)"),
        (TEXT.replace("seed:", "sed:"), r"did you mean seed\? \(line 10\)"),
        (f"{TEXT}---\n{TEXT}", "it holds 2"),
        ('a: "\\UFFFFFFFF"', "an escape or a version that is out of range"),
        ('a: "\\U00110000"', "an escape or a version that is out of range"),
        ("a: !!python/object/apply:os.getcwd x", "is not supported"),
        ("#" * (1024 * 1024 + 1), "larger than 1,048,576 bytes"),
        ("[" * 100_000, "nested more than 40 deep"),
        ("a: &a [*a]", "nested more than 40 deep"),
        ("k0: &k0 [0]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(20)), "100,000 values"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_bad_file_is_refused_with_its_cause(load, content, cause):
    with pytest.raises(JobError, match=cause):
        load(content)


def test_the_path_may_be_text():
    assert load_job(str(EXAMPLE)) == load_job(EXAMPLE)


def test_overrides_change_add_and_remove_fields(load):
    overrides = [
        "actor.replicas=4",
        "training.network.hidden[1]=8",
        "training.env.kwargs.a=b=c",
        "training.evaluation=null",
    ]
    spec = load(TEXT, *(f"spec.{override}" for override in overrides)).spec
    assert (spec.actor.replicas, spec.training.network.hidden) == (4, [64, 8])
    assert (spec.training.env.kwargs, spec.training.evaluation) == ({"a": "b=c"}, None)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("replicas", "should look like"),
        ("spec.training.steps.x=1", "has no part x"),
        ("spec.actors.replicas=1", "actor"),
    ],
)
def test_a_bad_override_is_refused(load, override, cause):
    with pytest.raises(JobError, match=cause):
        load(TEXT, override)
