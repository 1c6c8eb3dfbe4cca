"""What a bisection found, and the comparisons that led to it."""

import dataclasses
from dataclasses import dataclass, field

from rlperf._files import document_text
from rlperf.check.report import CaseReport
from rlperf.measuring.profiles import FunctionTime


@dataclass(frozen=True)
class Probe:
    """One commit against an older one."""

    commit: str
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    pairs: int = 0
    problem: str | None = None  # why it could not be measured
    difference: float | None = None
    difference_interval: tuple[float, float] | None = None
    output: str | None = None


@dataclass
class Bisection:
    old: str
    new: str
    # "found", "range" (commits that do not run hide it), "gradual", "unchanged", "undecided" or "interrupted"
    status: str = "interrupted"
    commit: str | None = None
    subject: str | None = None
    range: tuple[str, str] | None = None  # the change is after the first, and no later than the second
    case: CaseReport | None = None  # the one that was followed, from OLD to NEW
    ratio: float | None = None  # over `range`
    interval: tuple[float, float] | None = None
    difference: float | None = None
    difference_interval: tuple[float, float] | None = None
    probes: list[Probe] = field(default_factory=list)
    profile: list[FunctionTime] = field(default_factory=list)
    other_cases: list[str] = field(default_factory=list)  # that changed too
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0
    # With a package, its versions stand in place of the commits, and `version` in place of `commit`.
    package: str | None = None
    version: str | None = None
    commands: list[str] = field(default_factory=list)  # that bisect each package which `commit` changed
    follows_output: bool = False  # and not the speed; `case` is then over `range`

    @property
    def has_range(self) -> bool:
        return self.status in ("found", "range", "gradual")

    def take_figures(self, source: "Probe | Bisection") -> None:
        self.ratio, self.interval = source.ratio, source.interval
        self.difference, self.difference_interval = source.difference, source.difference_interval

    def short(self, name: str) -> str:
        return name if self.package else name[:8]

    @property
    def exit_status(self) -> int:
        if self.status in ("found", "gradual"):
            return int(self.follows_output or bool(self.case and self.case.verdict == "slower"))
        return 0 if self.status == "unchanged" else 2

    def to_json(self) -> str:
        return document_text("bisect", 1, dataclasses.asdict(self) | {"exit_status": self.exit_status})
