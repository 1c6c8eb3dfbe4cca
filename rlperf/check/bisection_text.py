"""A bisection's report, for a terminal."""

from rlperf._text import indented, one_line, table
from rlperf.check.bisection_report import Bisection, Probe
from rlperf.check.report import CaseReport
from rlperf.check.wording import amount, profile_rows, size


def _change(found: CaseReport | Probe | Bisection) -> str:
    figure, interval = size(found)
    return f"{figure}{'x' if found.ratio else ''} ({interval})"


def _endings(result: Bisection, span: str, kind: str) -> dict[str, str]:
    case = result.case
    named = (
        f"{result.package} {result.version}"
        if result.package
        else f"{(result.commit or '')[:8]} ({result.subject})"
    )
    if result.follows_output:
        found = did = "changed the output"
        unchanged = f"No case's output differs over {span}."
    else:
        did = f"made it {case.verdict if case else ''}, {_change(result)}"
        found = f"{did} against {span.partition('..')[0] if result.package else 'its parent'}"
        unchanged = f"No case changed by more than the threshold over {span}."
    return {
        "found": f"{named} {found}.",
        "range": f"One of {span} {did}; the {kind}s in between do not build or run.",
        "gradual": f"The change is gradual: no single {kind} of {span} made a large part of it.",
        "unchanged": unchanged,
        "undecided": f"Undecided: no {kind} of {span} can be named. The notes above say why.",
        "interrupted": f"Interrupted. The range so far is {span}.",
    }


def as_text(result: Bisection) -> str:
    case, span = result.case, "..".join(map(result.short, result.range or ()))
    kind, lines = "release" if result.package else "commit", []
    if case:
        figures = f"{amount(case.base, case.unit)} to {amount(case.head, case.unit)}, {_change(case)}"
        lines += [
            one_line(f"{case.title or case.name}: {case.output_note if result.follows_output else figures}"),
            "",
        ]
    if result.probes:
        headers = [kind, f"against {result.short(result.old)}", *["pairs"] * (not result.follows_output)]
        rows = [
            [result.short(p.commit), p.problem or p.output or _change(p), p.pairs or ""]
            for p in result.probes
        ]
        lines += [table(headers, [row[: len(headers)] for row in rows], text_columns=2), ""]
    if result.other_cases:
        more = f" and {len(result.other_cases) - 3} more" if len(result.other_cases) > 3 else ""
        lines.append(one_line(f"Also changed: {', '.join(result.other_cases[:3])}{more}."))
    lines += map(indented, result.notes)
    if case and case.higher_is_better:
        lines.append("For this case, higher is better.")
    lines.append(one_line(_endings(result, span, kind)[result.status]))
    if case and result.profile:
        lines += [
            "",
            table(["where the time went", "before", "after"], profile_rows(result.profile, case.unit)),
        ]
    if result.commands:
        lines += [
            "",
            "It changed packages. To find the release that did it:",
            *map(one_line, result.commands),
        ]
    return "\n".join(lines)
