"""Numbers as scripts print them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlperf.scripts.numbers import read


@pytest.mark.parametrize(
    ("name", "output", "value"),
    [
        ("SPS", "SPS: 1,234", 1234),
        ("SPS", "step=5 sps=1.2e3 loss=0.1", 1200),
        ("fps", "| time/ | |\n|    fps   | 812  |\n| iterations | 3 |", 812),
        ("fps", "│ 5 │ fps │ 812 │", 812),
        (
            "tokens-per-sec",
            "Prompt: 9 tokens, 80.0 tokens-per-sec\nGeneration: 9 tokens, 41.2 tokens-per-sec",
            41.2,
        ),
        ("SPS", "SPS: 1\nSPS: 2\nsaved the SPS chart", 2),
        ("SPS", "SPS: 1\rSPS: 3\r\n", 3),
        ("SPS", "\x1b[1mSPS\x1b[0m: \x1b[32m7\x1b[0m", 7),
        ("SPS", "SPS 3.4M", 3.4e6),
        ("sps", "step 100 loss 0.5 sps 812", 812),
        ("fps", "812 fps 5 episodes", 812),
        ("fps", "812 fps | 5 episodes", 812),
        ("it/s", "100%|██| 50/50 [00:01<00:00, 45.67it/s]", 45.67),
        ("it/s", "1/9 [00:01<00:02, 5.00it/s]\r9/9 [00:18<00:00,  2.00s/it]", 0.5),
        ("SPS", "2024-01-01 12:00:00,123 SPS 500", 500),
        ("steps/s", "Took 3 s (1_200 steps/s)", 1200),
        ("steps", "steps: 5, 300 steps/s", 5),
        ("sps", "sps: 5, eval_sps: 9, sps_max: 7, eval-sps: 3", 5),
        ("SPS", "charts/SPS = 12.", 12),
        ("return", "{'return': np.float32(-1.5), 'length': 3}", -1.5),
        ("loss", '{"loss": 1e-05}', 1e-5),
        ("loss", "loss: array(0.25, dtype=float32)", 0.25),
        ("Time (s)", "Time (s): 1.5", 1.5),
        ("time", "time (ms): 12", 12),
        ("mean reward", "Mean  reward: \u221220.5 +/- 3", -20.5),
        (r"Prompt: .*, ([\d.]+) tok", "Prompt: 9 tokens, 80.5 tokens-per-sec\nGeneration: 1, 2 tokens", 80.5),
    ],
)
def test_forms(name, output, value):
    assert read(name, output).value == value


@pytest.mark.parametrize(
    ("name", "output", "message"),
    [
        ("SPS", "FPS: 3", "never printed"),
        ("(", "1", "never printed"),
        ("SPS", "SPS: 5\nSPS: nan", "no finite number"),
        ("SPS", "SPS: 1e999", "no finite number"),
        ("SPS", "SPS: 1.234,5", "no finite number"),
        ("SPS", "SPS: 12,5", "no finite number"),
        ("elapsed", "elapsed: 0:01:23", "no finite number"),
        ("SPS", "SPS: 1200\nSPS: N/A", "no finite number"),
        ("SPS", "SPS: 1 900 000", "no finite number"),
        ("time", "time: 1m 05s", "no finite number"),
        ("real", "real\t0m1.234s", "no finite number"),
        ("fps", "1 fps 2", "either side"),
    ],
)
def test_what_cannot_be_read_is_not_guessed(name, output, message):
    with pytest.raises(ValueError, match=message):
        read(name, output)


@pytest.mark.parametrize(
    "outputs",
    [("a: 900 msec", "a: 1.8 secs"), ("a: 1.2 M steps/s", "a: 600 k steps/s"), ("a (ms): 900", "a (s): 1.8")],
)
def test_another_unit_shows(outputs):
    assert len({read("a", output).unit for output in outputs}) == 2


@given(
    st.floats(-1e12, 1e12),
    st.sampled_from(["", ",.2f", ".0f", "e", "_.3f", "g"]),
    st.sampled_from(["SPS: {}", "a=1, SPS={}, b=2", "| SPS | {} |", "took 3 s, {} SPS", "'SPS': {}}}"]),
)
def test_any_format(value, spec, line):
    text = format(value, spec)
    assert read("SPS", "SPS: 1\n" + line.format(text)).value == float(text.replace(",", ""))
