"""Writes the dashboard beside asv's own pages.

Data goes in scripts and not JSON files, so that the site also opens straight from the disk.
"""

import dataclasses
import functools
import json
import re
import secrets
import shutil
from pathlib import Path
from typing import Any

from rlperf.builds.publishing import log
from rlperf.dashboard import chart_library, history
from rlperf.dashboard.bundle import bundle
from rlperf.dashboard.data import HistoryData
from rlperf.history import tracks

_STATIC = Path(__file__).with_name("static")


def build(conf: Any, range_spec: Any = None) -> None:
    html, loaded = Path(conf.html_dir), history.load(conf, range_spec)
    cases = (case for benchmark in loaded.suite.values() for case, _ in benchmark.cases())
    numbers = {case: number for number, case in enumerate(cases)}

    (html / "index.html").rename(html / "asv.html")
    shutil.copyfile(_STATIC / "index.html", html / "index.html")
    folder = html / "rlperf"
    (folder / "data").mkdir(parents=True)
    shutil.copyfile(_STATIC / "style.css", folder / "style.css")
    (folder / "app.js").write_text(bundle(_STATIC / "app.js"), encoding="utf-8")
    if not (has_charts := chart_library.copy_to(folder)):
        log.warning(f"The site has tables but no charts. Run `{chart_library.INSTALL}` and publish again.")

    # Files are named by number, so a page that is still open must not take newer ones for its own.
    edition = secrets.token_hex(4)

    def write(prefix: str, name: str, text: str) -> None:
        name = prefix + name
        script = f'rlperfData["{name}"] = {{ edition: "{edition}", data: JSON.parse({json.dumps(text)}) }};\n'
        (folder / f"{name}.js").write_text(script, encoding="ascii")

    summaries = [
        HistoryData(shown, loaded, numbers).publish(functools.partial(write, f"data/{number}-"))
        for number, shown in enumerate(loaded.histories)
    ]
    summary = {
        "project": conf.project,
        "commit_url": conf.show_commit_url if re.match("https?://", conf.show_commit_url) else None,
        "margins": {"paired": tracks.PAIRED_MARGIN, "unpaired": tracks.UNPAIRED_MARGIN},
        "install_for_charts": None if has_charts else chart_library.INSTALL,
        "unread": loaded.unread,
        "off_branch": loaded.off_branch if range_spec is None else 0,
        "benchmarks": list(loaded.suite.values()),
        "machines": summaries,
    }
    write(
        "", "summary", json.dumps(summary, separators=(",", ":"), allow_nan=False, default=dataclasses.asdict)
    )
