"""A token in a set-up's error, in a parameter and in a requirement's URL, from `asv run` to the dashboard."""

import functools
import http.server
import shutil
import threading

import pytest

from tests.support.repos import commit, git, run, wheel
from tests.support.toy_projects import HISTORY_SUITE, asv, compared, config

TOKEN = "glpat-0a1b2c3d4e5f6a7b"
SUITE = """
import subprocess
class Login:
    params = [os.environ["HF_TOKEN"]]
    def setup(self, token):
        subprocess.run(["false", "--token", token], check=True)
    def track_it(self, token):
        return 1
"""


@pytest.fixture
def private_url(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if self.path.endswith(TOKEN) else self.send_error(403)

    for version in "1.0", "2.0":
        wheel(tmp_path, "private", version, "")
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        name = "private-{}-py3-none-any.whl"
        yield f"http://127.0.0.1:{server.server_port}/{name}?private_token=${{{{HF_TOKEN}}}}"
        server.shutdown()


def test_no_token_is_stored_pushed_or_published_and_the_baseline_rebuilds(repo, home, tmp_path, private_url):
    install = ["python -m pip install --requirement {conf_dir}/needs.txt"]
    plugins = [".rlperf.tracking.plugin", ".rlperf.dashboard.plugin"]
    files = config(home, install_command=install, plugins=plugins, html_dir="html")
    commit(repo, files | {"benchmarks/b.py": HISTORY_SUITE + SUITE, "needs.txt": private_url.format("1.0")})
    said = asv(repo, "run", "-e", "-b", r"Login|time_it\('a'", status=2, HF_TOKEN=TOKEN)
    assert "'--token', '${HF_TOKEN}'" in said

    commit(repo, {"toy.py": "a = b = 2", "needs.txt": private_url.format("2.0")})
    shutil.rmtree(home / "env/baselines", ignore_errors=True)
    said += asv(repo, "run", "-b", r"time_it\('a'", HF_TOKEN=TOKEN)
    assert compared(asv(repo, "compare", "HEAD~1", "HEAD")) == ("+", "2.00")

    git(tmp_path, "init", "--bare", "remote")
    git(repo, "remote", "add", "origin", tmp_path / "remote")
    run("rlperf", "results", "store", cwd=repo)
    asv(repo, "publish")
    pushed = git(tmp_path / "remote", "log", "--patch", "rlperf-results")
    kept = b"".join(path.read_bytes() for path in repo.glob("[hr]*/**/*") if path.is_file())
    assert "private_token=${HF_TOKEN}" in pushed and TOKEN not in said + pushed and TOKEN.encode() not in kept
