"""What `submit --code` packs, and what `submit` warns of."""

import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rollcast.errors import UnfixableError
from rollcast.kube import bundle
from rollcast.kube.bundle import pack, with_requirements
from rollcast.launcher.submit_warnings import missing_code, mistyped_env
from rollcast.spec.loader import job_from


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def test_a_bundle_has_the_files_that_git_would_add(tmp_path):
    ignores = {
        ".gitignore": "*.log\n",
        "app/.gitignore": "\ufeff/runs/\r\ndata/*\r\n!data/keep\r\n",
        "app/a/.gitignore": "!x.log",
    }
    names = ["env.py", "x.log", "a/x.log", "a/runs/b.py", "runs/first/m", "data/keep", "data/big", "a b/é.py"]
    write(tmp_path, ignores | {f"app/{name}": name for name in names})
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    listed = subprocess.check_output(["git", "ls-files", "-z", "--others", "--exclude-standard"], cwd=tmp_path / "app")
    write(tmp_path, {"app/venv/pyvenv.cfg": "", "app/a/__pycache__/b.pyc": ""})
    assert sorted(pack(tmp_path / "app").sizes) == sorted(listed.decode().split("\0")[:-1])
    assert list(pack(tmp_path / "app/runs/first").sizes) == ["m"]


TREE = ["a.py", "#a b", "data/x.bin", "data/keep.txt", "data/sub/y.py", "pkg/m.py", "pkg/build/o.py", "pkg/data/build"]
PATTERNS = r"""* */ ** **/ /* /*/ data data/ /data data/* data/*/ data/** data/**/ data/**/*.py *.py */*.txt ?.py
    [!a].py data/keep.txt keep.txt pkg/ pkg/** pkg/build/ pkg/*/o.py build build/ **/build **/sub/** d*/ #a* \#a* /"""


@settings(deadline=None)
@given(
    st.lists(
        st.sampled_from([sign + one for sign in ("", "!") for one in (*PATTERNS.split(), "a.py  ", "data\\")]),
        max_size=5,
    )
)
@example(["*", "!*/", "!*.py"])
@example(["data/**", "!data/keep.txt"])
@example(["data/**/", "pkg\\"])
@example(["*", "!pkg/", "!pkg/**", "pkg/build/"])
def test_any_patterns_mean_what_they_mean_to_git(tmp_path_factory, lines):
    folder = tmp_path_factory.mktemp("tree")
    write(folder, dict.fromkeys(TREE, "") | {".gitignore": "\n".join([*lines, "!/.gitignore"])})
    subprocess.run(["git", "init", "-q", "--template=", folder], check=True)
    listed = subprocess.check_output(["git", "ls-files", "-zo", "--exclude-per-directory=.gitignore"], cwd=folder)
    assert sorted(pack(folder).sizes) == sorted(listed.decode().split("\0")[:-1])


def test_a_pattern_that_cannot_be_read_is_an_error_that_names_its_file(tmp_path):
    write(tmp_path, {".gitignore": "[z-a]", "a": ""})
    with pytest.raises(UnfixableError, match=r"cannot read .*\.gitignore: bad character range z-a"):
        pack(tmp_path)


def test_the_hash_follows_the_content_and_no_link_leads_out(tmp_path):
    write(tmp_path, {"app/env.py": "a", "secret": "b"})
    (tmp_path / "app/out").symlink_to(tmp_path / "secret")
    (tmp_path / "app/in.py").symlink_to("env.py")
    first = pack(tmp_path / "app")
    assert (list(first.sizes), first.left_out) == (["env.py", "in.py"], ["out"])
    os.utime(tmp_path / "app/env.py", (1, 1))
    assert pack(tmp_path / "app").sha256 == first.sha256
    write(tmp_path, {"app/env.py": "c"})
    assert pack(tmp_path / "app").sha256 != first.sha256


def test_code_beyond_the_clusters_limit_needs_a_bucket(tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_CLUSTER_BYTES", 1000)
    (tmp_path / "model.bin").write_bytes(os.urandom(2000))
    assert pack(tmp_path).bundle("s3://a/b").keys() == {"sha256", "url"}
    with pytest.raises(UnfixableError, match=r"Set spec\.storage\.url.*largest files are model\.bin"):
        pack(tmp_path).bundle(None)


def test_requirements_txt_gives_pins_and_an_index_and_names_a_line_that_is_neither(tmp_path):
    write(tmp_path, {"requirements.txt": "\ufeff# Mine\r\n\r\n-i https://example.org/s\r\nwind[a]==1.0\t# why\r\n"})
    assert with_requirements({}, tmp_path) == {"indexUrl": "https://example.org/s", "requirements": ["wind[a]==1.0"]}
    write(tmp_path, {"requirements.txt": "wind==1\ngust>=2\n"})
    with pytest.raises(UnfixableError, match=r"line 2 of .* is 'gust>=2'"):
        with_requirements({}, tmp_path)


def test_a_job_with_requirements_of_its_own_still_gets_the_index_of_requirements_txt(tmp_path):
    write(tmp_path, {"requirements.txt": "-i https://example.org/s\ngust>=2\n"})
    pins, other = {"requirements": ["gust==2"]}, {"indexUrl": "https://example.org/other"}
    assert with_requirements(pins, tmp_path) == pins | {"indexUrl": "https://example.org/s"}
    assert with_requirements(pins | other, tmp_path) == pins | other
    assert with_requirements({"requirements": []}, tmp_path) == {"requirements": []}


def job(env, **fields):
    return job_from({"training": {"env": env, "steps": 1, "algorithm": {"ppo": {}}}, **fields})


@pytest.mark.parametrize(
    ("fields", "sent", "words"),
    [
        ({}, None, "add --code DIR"),
        ({}, ["other.py"], "not among"),
        ({}, ["sim/env.py"], None),
        ({"image": "a"}, None, None),
    ],
)
def test_a_local_module_that_the_pods_will_lack_gets_a_warning(tmp_path, fields, sent, words):
    write(tmp_path, {"sim/env.py": ""})
    found = list(missing_code(job({"factory": "sim.env:Make"}, **fields), [tmp_path], sent))
    assert [words in text for text in found] == [True] * bool(words)


@pytest.mark.parametrize(
    ("env_id", "close"),
    [
        ("Cartpole-v1", "CartPole-v1"),
        ("CartPole-v1", None),
        ("CartPole", None),
        ("mine:Cartpole-v1", None),
        ("Warehouse-v0", None),
    ],
)
def test_an_id_that_looks_mistyped_gets_a_warning(env_id, close):
    assert [text.endswith(f"Did you mean {close}?") for text in mistyped_env(job({"id": env_id}))] == [True] * bool(
        close
    )
