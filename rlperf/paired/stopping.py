"""The stopping rule, for the check, the bisection and the history. docs/statistics.md explains it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rlperf.paired.estimates import MIN_PAIRS, Estimate, Pair, estimate

LOOKS = (MIN_PAIRS, 8, 12, 18, 27, 40, 60)  # the numbers of pairs at which the interval is looked at


@dataclass(frozen=True)
class StoppingRule:
    """Stop at the first look whose interval answers the question, at the last look, or when time is up."""

    error_rate: float  # the chance that any of a case's intervals misses the truth
    is_answer: Callable[[Estimate], bool]
    seconds: float  # for one case; it always gets the pairs of the first look

    def estimate(self, pairs: Sequence[Pair]) -> Estimate:
        return estimate(pairs, self.error_rate / len(LOOKS))  # Bonferroni's correction

    def is_done(self, pairs: Sequence[Pair], seconds: float = 0) -> bool:
        if len(pairs) >= LOOKS[-1] or (len(pairs) >= LOOKS[0] and seconds > self.seconds):
            return True
        return len(pairs) in LOOKS and self.is_answer(self.estimate(pairs))
