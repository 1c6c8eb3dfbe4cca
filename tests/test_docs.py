"""The manual: its examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.support.repos import ROOT, run

PAGES = {
    path.name: path for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples(page, tmp_path):
    program = "\n".join(blocks(page, "python"))
    if "class Sort(" in program:
        program += "case = Sort(); case.setup(1000, 'cpu'); assert case.track_time()['samples']"
    if "class SortInPlace(" in program:
        program += (
            "case = SortInPlace(); case.setup(); assert case.compared_output(case.prepared.fn()) == [1, 2, 3]"
        )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


# `check`, `bisect` and `init` need a repository, and have tests of their own.
COMMANDS = re.findall(r"^rlperf (?!check|bisect|init).*", "".join(blocks("README.md", "sh")), re.MULTILINE)


@pytest.mark.parametrize("command", COMMANDS)
def test_readme_commands(command, tmp_path):
    assert run(*shlex.split(command, comments=True), cwd=tmp_path)[0]


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
