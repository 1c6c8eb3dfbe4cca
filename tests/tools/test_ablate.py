import random

import pytest

from tools.calibrate.ablate import VARIANTS, replay


def noisy_pair(case, ratio, rng):
    def turn(seconds):
        waited = rng.expovariate(2) if rng.random() < 0.05 else 0
        return [seconds * rng.lognormvariate(0, 0.05) + waited, 1, 0, waited]

    turns = [[turn(seconds) for _ in range(10)] for seconds in (1, ratio)]
    return {"case": case, "values": [sum(one[0] for one in side) for side in turns], "turns": turns}


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "as it is"])
def test_each_variant_changes_what_a_replay_finds(variant):
    rng = random.Random(0)
    recorded = [noisy_pair(*case, rng) for case in [("real", 1), ("planted", 1.1)] for _ in range(60)]
    assert replay(variant, recorded) != replay("as it is", recorded)
