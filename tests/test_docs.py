"""The manual: its examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest

from rlperf import cli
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
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")])
def test_commands_have_the_flags_that_are_shown(page):
    for command in re.findall(r"^rlperf (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        assert cli._parser().parse_args(shlex.split(command, comments=True)).run


def test_the_grid_worlds_port_is_alike(tmp_path):
    (tmp_path / "grid.py").write_text(blocks("own-env.md", "python")[0])
    command = shlex.split(blocks("own-env.md", "console")[0].partition("\n")[0])[1:]
    assert "the output is alike" in run(*command, cwd=tmp_path)[0]


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
