"""No secret reaches a report, a result file, the results branch or the dashboard."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlperf._secrets import expanded, masked
from rlperf.history import merging, results
from tests.support.repos import SAMPLES, commit, run, write

KEY = "0a1b2c3d4e5f6a7b8c9d"


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [(name, True) for name in ("WANDB_API_KEY", "HF_TOKEN", "TOKEN", "db_password", "AWS_SECRET_ACCESS_KEY")]
    + [(name, False) for name in ("TOKENIZERS_PARALLELISM", "SSH_AUTH_SOCK", "OLDPWD", "GIT_AUTHOR_NAME")],
)
def test_which_variables_are_secrets(name, is_secret, monkeypatch):
    monkeypatch.setenv(name, KEY)
    assert masked(f"a {KEY}.") == (f"a ${{{name}}}." if is_secret else f"a {KEY}.")


def test_a_short_value_stays_and_a_url_with_a_password_is_a_secret(monkeypatch):
    monkeypatch.setenv("A_KEY", "1234567")
    monkeypatch.setenv("DATABASE", "postgres://me:pass@db/a")
    assert masked(["1234567", {"a": "postgres://me:pass@db/a"}, 3]) == ["1234567", {"a": "${DATABASE}"}, 3]


@pytest.mark.parametrize(
    "line", ["A_KEY={}", "export A_KEY = '{}'", '\ufeffA_KEY="{}" # mine\r', "B=1\r\nA_KEY={}  # mine"]
)
@pytest.mark.parametrize("file", [".env", "src/.env"])
def test_secrets_in_a_dotenv(line, file, tmp_path, monkeypatch):
    commit(tmp_path, {".gitignore": ".env", "src/a.py": "", file: line.format(KEY) + "\n"})
    monkeypatch.chdir(tmp_path)
    assert masked(f"a {KEY} b") == "a ${A_KEY} b" and expanded("${A_KEY} ${PATH}") == KEY + " ${PATH}"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:p@ss@a.test/b?c=d&e#sha256=1 f", "https://***:***@a.test/b?c=***&***#sha256=1 f"),
        (f"'https://a.test/b.whl?private_token={KEY}'", "'https://a.test/b.whl?private_token=${TOKEN}'"),
        ("git+ssh://git@a.test/b.git@main", "git+ssh://git@a.test/b.git@main"),
        ("Is it https://a.test/b?", "Is it https://a.test/b?"),
    ],
)
def test_urls(url, expected, monkeypatch):
    monkeypatch.setenv("TOKEN", KEY)
    assert masked(url) == expected == masked(expected)


@given(st.text('abc/+= "\\é', min_size=6), st.text("xyz \n"), st.text("xyz \n"))
def test_a_secret_never_stays_and_comes_back(middle, before, after):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("A_TOKEN", secret := f"0{middle}1")
        assert masked(before + secret + after) == before + "${A_TOKEN}" + after
        assert expanded(masked(before + secret + after)) == before + secret + after
        assert masked(json.dumps(secret)) == '"${A_TOKEN}"'


def test_a_script_that_prints_its_keys_and_fails(tmp_path, toy_cache):
    train = "import os\nprint(os.environ['WANDB_API_KEY'], 'x' * 290)\nprint(open('.env').read())\n1 / 0"
    commit(tmp_path, {"train.py": train, ".gitignore": ".env", ".env": f"HF_TOKEN=hf_{KEY[::-1]}"})
    arguments = ["HEAD", "--json", "--markdown", "a.md", "--script", "train.py"]
    said = "".join(run("rlperf", "check", *arguments, cwd=tmp_path, status=2, WANDB_API_KEY=KEY))
    said += (tmp_path / "a.md").read_text()
    assert "HF_TOKEN=${HF_TOKEN}" in said and KEY[-8:] not in said and KEY[::-1] not in said


def test_what_an_earlier_release_stored_is_masked_as_it_is_read_and_merged(tmp_path, monkeypatch):
    document = json.loads((SAMPLES / "results-v2.json").read_text())
    notes = next(notes for notes in document["rlperf"]["notes"].values() if "series" in notes)
    notes["error"] = [f"it printed {KEY}"] * len(notes["series"])
    for build in document["rlperf"]["builds"].values():
        build["sources"] = {"a": "https://a.test/a.whl?key=another"}
    write(tmp_path, {"own/box/a.json": json.dumps(document)})
    monkeypatch.setenv("A_KEY", KEY)
    merging.merge(tmp_path / "own", tmp_path / "branch", pytest.fail)
    pushed = (tmp_path / "branch/box/a.json").read_text()
    assert "it printed ${A_KEY}" in pushed and KEY not in pushed and "another" not in pushed
    assert results.read(tmp_path / "own/box/a.json") == results.read(tmp_path / "branch/box/a.json")
