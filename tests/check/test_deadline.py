"""The deadline ends a check with its own message, whatever it interrupts."""

import time

import pytest

from rlperf.check.deadline import ending_after


class Hangs:
    def __set_name__(self, owner, name):
        time.sleep(600)


def test_a_deadline_that_passes_while_a_class_is_made_is_named():
    with pytest.raises(ValueError, match="--deadline passed"), ending_after(0.2):
        type("Imported", (), {"field": Hangs()})


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_other_errors_stay_as_they_are(error):
    with pytest.raises(error), ending_after(600):
        raise error
