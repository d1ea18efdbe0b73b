"""Which changes to the interface count as compatible."""

import pytest

from tests.interface.listing import HEADER, add_to, incompatibilities, parse

LISTED = """
command rollcast plot
command rollcast plot --against: takes a value; default steps; one of steps, seconds
job spec: object; required
job spec.name: string; longest 40; matches ^[a-z]+$
job spec.shards: integer; default 4; at least 1; at most 64
prometheus rollcast_loss: gauge; labels kind
python Commander: class
python run: function
python run(job): position 1; by name; required
python run(out): position 2; by name; default None
"""


def changed(old, new):
    assert old in LISTED
    return parse(LISTED.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("python run(out)", "python run(folder)"),
        ("position 2; by name", "position 3; by name"),
        ("position 2; by name", "by name"),
        ("position 2; by name", "position 2"),
        ("default None", "required"),
        ("default 4", "default 8"),
        ("at least 1", "at least 2"),
        ("at least 1", "above 1"),
        ("at most 64", "at most 63"),
        ("at most 64", "at most 64; fixed"),
        ("longest 40", "longest 39"),
        ("^[a-z]+$", "^[a-y]+$"),
        ("integer", "string"),
        ("one of steps, seconds", "one of steps"),
        ("labels kind", "labels kind, policy"),
        ("python Commander: class", ""),
    ],
)
def test_a_removal_or_a_stricter_item_is_incompatible(old, new):
    assert len(incompatibilities(parse(LISTED), changed(old, new))) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("by name; required", "by name; default None"),
        ("at least 1", "at least 0"),
        ("at most 64", "at most 128"),
        ("; longest 40; matches ^[a-z]+$", ""),
        ("integer", "integer; string"),
        ("one of steps, seconds", "one of episodes, steps, seconds"),
    ],
)
def test_a_more_permissive_item_is_compatible(old, new):
    assert incompatibilities(parse(LISTED), changed(old, new)) == []


@pytest.mark.parametrize(
    "name", ["python run(seed)", "python Commander.hook", "command rollcast plot --seed", "job spec.seed"]
)
def test_an_addition_to_something_listed_must_be_optional(name):
    assert incompatibilities(parse(LISTED), parse(f"{LISTED}{name}: default 0")) == []
    assert incompatibilities(parse(LISTED), parse(f"{LISTED}{name}: required")) == [
        f"`{name}` is new, so it cannot be required"
    ]


def test_a_new_function_may_have_required_arguments():
    assert incompatibilities(parse(LISTED), parse(f"{LISTED}python load: function\npython load(path): required")) == []


def test_the_script_keeps_old_lines_so_a_widened_limit_cannot_shrink_again(tmp_path):
    path, widened = tmp_path / "released.txt", changed("at most 64", "at most 128")
    path.write_text(HEADER + LISTED)
    assert add_to(path, widened) == []
    assert set(parse(text := path.read_text())) == {*parse(LISTED), *widened}
    assert len(add_to(path, parse(f"{LISTED}python load: function"))) == 1
    assert path.read_text() == text
