"""The stopping rule, for the check, the bisection and the history. docs/statistics.md explains it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rlperf.paired.estimates import MIN_PAIRS, TRIM, Estimate, Pair, estimate

LOOKS = (MIN_PAIRS, 8, 12, 18, 27, 40, 60)  # the numbers of pairs at which the interval is looked at
_MOST_TIME = 10  # as a multiple of a case's seconds, for a case that needs longer
_DOUBT_ERROR_RATE = 0.2  # whether a case needs longer is judged by its 80% interval


@dataclass(frozen=True)
class StoppingRule:
    """Stop at the first look whose interval answers the question, at the last look, or when time is up.

    A case always gets the pairs of the first look. Its times count only its measuring.
    """

    error_rate: float  # the chance that any of a case's intervals misses the truth
    is_answer: Callable[[Estimate], bool]
    seconds: float  # for one case
    # Whether an estimate that is no answer will do, after so many seconds. It is asked after each pair.
    is_enough: Callable[[Estimate, float], bool] = lambda *_: False
    # Whether a case whose time is up goes on. It gets the usual estimate, and one with an 80% interval.
    needs_longer: Callable[[Estimate, Estimate], bool] | None = None
    trim: float = TRIM

    def _estimate(self, pairs: Sequence[Pair], shares: float) -> Estimate:
        """Each look has an equal share of the error rate."""
        return estimate(pairs, shares * self.error_rate / len(LOOKS), self.trim)

    def _answer(self, pairs: Sequence[Pair]) -> Estimate | None:
        """The estimate, if this is a look and it answers the question."""
        found = self._estimate(pairs, 1) if len(pairs) in LOOKS else None
        return found if found and self.is_answer(found) else None

    def estimate(self, pairs: Sequence[Pair]) -> Estimate:
        """A case that ends without an answer takes half of the unused looks' shares of the error rate.

        The other half pays for asking `is_enough` and `needs_longer`.
        """
        shares = max(sum(look > len(pairs) for look in LOOKS) / 2, 1)
        return self._answer(pairs) or self._estimate(pairs, shares)

    def _is_out_of_time(self, pairs: Sequence[Pair], seconds: float) -> bool:
        if self.needs_longer and self.seconds < seconds <= _MOST_TIME * self.seconds:
            return not self.needs_longer(self.estimate(pairs), estimate(pairs, _DOUBT_ERROR_RATE, self.trim))
        return seconds > self.seconds

    def is_done(self, pairs: Sequence[Pair], seconds: float = 0) -> bool:
        if len(pairs) < LOOKS[0]:
            return False
        if len(pairs) >= LOOKS[-1] or self._is_out_of_time(pairs, seconds) or self._answer(pairs):
            return True
        return self.is_enough(self.estimate(pairs), seconds)
