"""Writes the front page beside asv's own pages.

Data goes in scripts and not JSON files, so that the page also opens straight from the disk.
"""

import ast
import itertools
import json
import re
import secrets
import shutil
from pathlib import Path
from typing import Any

from rlperf.builds.publishing import Benchmarks, log
from rlperf.dashboard import chart_library, history
from rlperf.dashboard.commits import Log
from rlperf.dashboard.data import HistoryData
from rlperf.history import changes
from rlperf.paired.direction import higher_is_better, is_rate

_KINDS = {
    "time": "The time of one call.",
    "peakmemory": "The process's peak memory.",
    "memory": "A size in memory.",
}


def _plain(spelled: str) -> str:
    """A parameter without the quotes of its repr."""
    try:
        value = ast.literal_eval(spelled)
    except (ValueError, SyntaxError):
        return spelled
    return value if isinstance(value, str) else spelled


def _summary(benchmark: dict[str, Any]) -> str:
    """What it measures, in a line. For a plain asv benchmark, that is its docstring's first."""
    if line := benchmark.get("summary") or benchmark.get("pretty_name"):
        return str(line).replace("`", "")
    function = re.escape(benchmark["name"].rpartition(".")[2])
    docstring = re.search(rf'def {function}\(.*:\n\s*"""\s*(.+?)(?:"""|\n)', benchmark.get("code") or "")
    return (
        docstring[1]
        if docstring
        else _KINDS.get(benchmark.get("type", ""), "A value that it reports itself.")
    )


def _describe(name: str, benchmark: dict[str, Any]) -> dict[str, Any]:
    timed = benchmark.get("unit") == "seconds" and not higher_is_better(benchmark)  # it is shown as a rate
    return {
        "name": name.removesuffix(".track_time").removesuffix(".track_bytes"),
        "asvName": name,
        "summary": _summary(benchmark),
        "params": [list(map(_plain, values)) for values in benchmark["params"]],
        "paramNames": benchmark["param_names"],
        "timed": timed,
        "isRate": is_rate(str(benchmark.get("unit"))) and higher_is_better(benchmark),
        "higherIsBetter": higher_is_better(benchmark),
        "unit": benchmark.get("work_unit", "call") if timed else benchmark.get("unit", ""),
        **{key: benchmark.get(key) for key in ("chart", "axis", "label", "headline")},
    }


def build(conf: Any, range_spec: Any = None) -> None:
    html, static = Path(conf.html_dir), Path(__file__).with_name("static")
    benchmarks, commits = dict(sorted(Benchmarks.load(conf).items())), Log(conf, range_spec)
    loaded = history.load(Path(conf.results_dir), benchmarks, conf.project, commits)
    cases = (
        (name, params) for name in benchmarks for params in itertools.product(*benchmarks[name]["params"])
    )
    numbers = {case: number for number, case in enumerate(cases)}

    (html / "index.html").rename(html / "asv.html")
    folder = html / "rlperf"
    (folder / "data").mkdir(parents=True)
    for source in static.iterdir():
        shutil.copyfile(source, (html if source.name == "index.html" else folder) / source.name)
    if not (has_charts := chart_library.copy_to(folder)):
        log.warning(f"The site has tables but no charts. Run `{chart_library.INSTALL}` and publish again.")

    # Files are named by position, so a page that is still open must not take newer ones for its own.
    edition = secrets.token_hex(4)

    def write(name: str, text: str) -> None:
        script = f'rlperfData["{name}"] = ["{edition}", JSON.parse({json.dumps(text)})];\n'
        (folder / f"{name}.js").write_text(script, encoding="ascii")

    summaries = []
    for number, shown in enumerate(loaded.histories):
        data = HistoryData(shown, benchmarks, numbers)
        for name, text in data.files():
            write(f"data/{number}-{name}", text)
        summaries.append(data.summary(commits))
    summary = {
        "project": conf.project,
        "commitUrl": conf.show_commit_url if re.match("https?://", conf.show_commit_url) else None,
        "margins": [changes.PAIRED_MARGIN, changes.UNPAIRED_MARGIN],
        "installForCharts": None if has_charts else chart_library.INSTALL,
        "unread": loaded.unread,
        "offBranch": loaded.off_branch if range_spec is None else 0,
        "benchmarks": [_describe(name, benchmark) for name, benchmark in benchmarks.items()],
        "machines": summaries,
    }
    write("summary", json.dumps(summary, separators=(",", ":"), allow_nan=False))
