"""The check's report, for a pull request."""

from rlperf import _markdown
from rlperf.check import summary
from rlperf.check.accepting import lines_to_paste
from rlperf.check.report import Report
from rlperf.check.wording import (
    HOW_TO_ACCEPT,
    about_unaffected,
    in_order,
    is_quiet,
    machine_lines,
    named_headers,
    notes_on,
    profile_rows,
    sentence_lines,
    side_text,
    tally,
    with_headers,
)


def as_markdown(report: Report) -> str:
    cases = [case for case in in_order(report) if case.verdict != "unaffected"]
    third = _markdown.MAX_LENGTH // 3
    headers, rows = with_headers(report, cases)
    headers = [*named_headers(report, headers), "note"]
    for case, row in zip(cases, rows, strict=True):
        row.append("; ".join(notes_on(case, report)))
    first_quiet = sum(not is_quiet(case) for case in cases)
    changes, rest = rows[:first_quiet], rows[first_quiet:]
    profiles = [
        [case.title or case.name, *line] for case in cases for line in profile_rows(case.profile, case.unit)
    ]
    (status, reason), answers = report.outcome(), sentence_lines(summary.answers(report), _markdown.code)[:20]
    heading = answers[0][:-1] + f"; {reason}" * bool(status) if answers else reason
    lines = [f"### rlperf {'compare' if report.is_comparison else 'check'}: {heading}", ""]
    head, base = (_markdown.code(side_text(side)) for side in (report.head, report.base))
    if report.is_comparison:
        lines += [f"A is {base}, and B is {head}.", ""]
    else:
        lines += [f"{head} against {base}: {tally(report)}" + f": {reason}" * (heading != reason) + ".", ""]
    lines += [f"{line}\n" for line in answers[1:]]
    if rates := [
        [subject, *summary.rate_cells(row)]
        for subject, own in summary.rate_rows(report).items()
        for row in own
    ]:
        lines += _markdown.table(["env", *named_headers(report, summary.RATE_HEADERS)], rates, third // 4)
    further = [f"- {line}" for line in sentence_lines(summary.further(report), _markdown.code)[:20]]
    lines += [*further, ""] if further else []
    lines += _markdown.table(headers, changes, third) if changes else []
    if to_paste := "\n".join(lines_to_paste(report))[: third // 4]:
        lines += [HOW_TO_ACCEPT, "", *_markdown.block(to_paste)]
    if profiles:
        lines += ["Where the time went, under the profiler:", ""]
        lines += _markdown.table(["case", "function", "base", "head"], profiles, third // 2)
    lines += [f"{line}.\n" for line in about_unaffected(len(report.unaffected))]
    lines += [f"Warning: {_markdown.code(warning)}\n" for warning in report.warnings[:10]]
    if rest:
        lines += [f"<details><summary>Other cases ({len(rest)})</summary>", ""]
        lines += [*_markdown.table(headers, rest, third), "</details>", ""]
    return "\n".join([*lines, *machine_lines(report, _markdown.code), ""])
