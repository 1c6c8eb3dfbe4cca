"""Nothing is built twice, and a kept side is still its own commit. The scripts print what they run."""

import os
import re
from pathlib import Path

import pytest

from rlperf.sides.sources import Source
from tests.support.repos import commit, git, run, wheel, write
from tests.support.toy_projects import small_repo

pytestmark = pytest.mark.usefixtures("toy_cache")

RATE = ("-b", "printed", "--higher", "SPS", "--script", "train.py")


def check(repo, *arguments, status=0, **variables):
    """The sides that it built, and its report."""
    output, errors = run("rlperf", "check", "HEAD", *arguments, cwd=repo, status=status, **variables)
    built = [line.split()[1] for line in errors.splitlines() if line.startswith("Building")]
    return built or re.findall(r"Installing (?!requirements).*", errors), output


def test_an_edit_builds_nothing_and_a_damaged_checkout_is_made_anew(tmp_path):
    commit(tmp_path, {"train.py": "import model\nprint('SPS:', model.RATE)", "model.py": "RATE = 200"})
    assert check(tmp_path, *RATE)[0] == ["HEAD", "the"]
    write(tmp_path, {"model.py": "RATE = 100"})
    built, output = check(tmp_path, *RATE, status=1)
    assert not built and "0.500" in output
    git(tmp_path, "checkout", ".")
    (clone,) = (
        path.parent
        for path in Path(os.environ["RLPERF_CACHE_DIR"]).glob("check/*/clone")
        if path.read_text() == str(tmp_path.resolve())
    )
    write(clone / "sides/plain/base/project", {"model.py": "RATE = 400", "model/__init__.py": "RATE = 800"})
    built, output = check(tmp_path, *RATE)
    assert not built and "1 same" in output


def test_a_new_release_reaches_both_sides_or_neither(tmp_path):
    index = {"PIP_FIND_LINKS": str(tmp_path)}
    wheel(tmp_path, "toydep", "1.0", "RATE = 200")
    repo = tmp_path / "repo"
    commit(repo, {"train.py": "import toydep\nprint('SPS:', toydep.RATE)", "requirements.txt": "toydep"})
    check(repo, *RATE, **index)
    wheel(tmp_path, "toydep", "2.0", "RATE = 100")
    assert not check(repo, *RATE, **index)[0]
    write(repo, {"requirements.txt": "toydep>=1"})
    built, output = check(repo, *RATE, **index)
    assert built == ["the", "HEAD"] and "1 same" in output
    write(repo, {"requirements.txt": "toydep<2"})
    assert "toydep 2.0 to 1.0" in check(repo, *RATE, **index)[1]


def test_a_project_is_built_again_only_at_head_and_if_its_build_read_the_changed_file(tmp_path):
    setup = "import model, setuptools\nopen('made', 'w').write(str(model.RATE))"
    setup += "\nsetuptools.setup(name='a', py_modules=[])"
    files = {"setup.py": f"import sys; sys.path.insert(0, '.')\n{setup}", "model.py": "RATE = 200"}
    commit(tmp_path, files | {"train.py": "print('SPS:', open('made').read())"})
    check(tmp_path, *RATE)
    write(tmp_path, {"model.py": "RATE = 100"})
    built, output = check(tmp_path, *RATE, status=1)
    assert built == ["the"] and "0.500" in output
    write(tmp_path, {"train.py": "print('SPS:', 4 * int(open('made').read()))"})
    built, output = check(tmp_path, *RATE)
    assert not built and "2.000" in output


@pytest.mark.parametrize(("folder", "installs"), [("{env_dir}", 0), ("{build_dir}", 1)])
def test_a_config_installs_again_only_if_its_commands_can_see_the_files(tmp_path, folder, installs):
    small_repo(tmp_path, install_command=[f"in-dir={folder} python -c pass {{conf_dir}}/needs.txt"])
    assert len(check(tmp_path, "-b", "cost")[0]) == 2
    write(tmp_path, {"toy.py": "cost = lambda: 2"})
    assert len(check(tmp_path, "-b", "cost", status=1)[0]) == installs
    write(tmp_path, {"needs.txt": "# more"})
    assert len(check(tmp_path, "-b", "cost", status=1)[0]) == 2


def test_a_checkout_is_known_by_what_was_copied_if_the_user_edits_meanwhile(tmp_path):
    commit(repo := tmp_path / "repo", {"a.py": "1"})
    write(repo, {"a.py": "2"})
    source = Source(repo, None)
    write(repo, {"a.py": "3"})
    before = source.commit
    source.checkout(tmp_path / "side")
    assert before != source.commit == Source(repo, None).commit
