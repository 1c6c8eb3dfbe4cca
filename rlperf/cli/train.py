"""Train PPO on an env, and show where the time goes.

examples:
  rlperf train CartPole-v1
  rlperf train Pendulum-v1 --hidden 256 256 --activation relu --shared
  rlperf train LunarLander-v3 --steps 1M --tensorboard runs/lander --save lander.safetensors
"""

import argparse
import contextlib
import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

from rlperf._files import write_atomically
from rlperf._text import one_line, rate_text, seconds_text, table
from rlperf.cli import options
from rlperf.targets import Target

_SPLITS = {
    "fused": "Env and policy ran in one fused call, split by a clock read around each env step.",
    "device": "Env and policy ran with one wait a rollout, split by timing the env alone at the start.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", metavar="ENV", help=options.TARGET_HELP)
    parser.add_argument("--steps", type=options.whole(1, 10**12), default=500_000, help="default: 500k")
    parser.add_argument("--num-envs", type=options.whole(1, 65_536), default=16, help="default: 16")
    parser.add_argument("--device", choices=["cpu", "gpu"], help="default: the faster in a short trial")
    parser.add_argument("--form", choices=["fused", "portable"], help="default: fused where it can run")
    parser.add_argument(
        "--gymnasium", action="store_true", help="use Gymnasium's env even if there is an MLX one"
    )
    add = parser.add_argument
    add(
        "--hidden",
        type=options.whole(1, 16_384),
        nargs="+",
        default=[64, 64],
        metavar="WIDTH",
        help="default: 64 64",
    )
    add("--activation", choices=["tanh", "relu"], type=str.lower, default="tanh", help="default: tanh")
    add("--shared", action="store_true", help="one trunk for the actor and the critic")
    parser.add_argument("--log", metavar="FILE", help="append the monitor's records as JSON Lines")
    parser.add_argument("--tensorboard", metavar="FOLDER", help="write them for TensorBoard")
    parser.add_argument("--save", type=Path, metavar="FILE", help="save the policy's weights as safetensors")
    options.add_kwargs(parser)
    options.add_seed(parser)
    options.add_json(parser)


def _text(report: dict[str, Any]) -> str:
    total, context = report["training_seconds"], report["context"]
    parts = {name: seconds for name, seconds in report["seconds"].items() if name != "compile"}
    rows = [[name.replace("gae", "GAE"), seconds_text(s), f"{s / total:.1%}"] for name, s in parts.items()]
    reached = "no episode ended"
    if report["mean_return"] is not None:
        reached = f"{report['mean_return']:.1f} (mean of the last {report['mean_return_episodes']} episodes)"
    speed = rate_text(report["steps_per_second"], "step")
    why = report["why_not_faster"] or "the fastest on this device"
    return "\n".join(
        [
            one_line(f"{report['env']}: {report['num_envs']} envs ({report['env_form']})"),
            f"device: {context['device']} ({report['device_choice']})",
            one_line(f"path:   {report['rollout']} rollout, {report['update']} update ({why})"),
            f"return: {reached}",
            f"speed:  {speed} ({report['steps']:,} steps in {seconds_text(total)})",
            "",
            table(["part", "time", "share"], rows),
            "",
            *([_SPLITS[report["rollout"]]] if report["rollout"] in _SPLITS else []),
            f"Set-up and compilation, not counted above: {seconds_text(report['seconds']['compile'])}",
        ]
    )


def run(args: argparse.Namespace) -> int:
    os.environ.setdefault("MLX_ENABLE_TF32", "0")  # so that both devices train at one precision
    from mlx.utils import tree_flatten

    from rlperf.monitor import JsonLinesSink, TensorBoardSink
    from rlperf.serialization import encode
    from rlperf.survey.training import Job, train

    sinks = [
        sink(path) for sink, path in ((JsonLinesSink, args.log), (TensorBoardSink, args.tensorboard)) if path
    ]
    if args.save and args.save.suffix != ".safetensors":
        raise ValueError("--save needs a name that ends in .safetensors, or MLX will not load it")
    target, network = (
        Target(args.env, options.kwargs(args)),
        (tuple(args.hidden), args.activation, args.shared),
    )
    job = Job(target, args.num_envs, args.seed, args.form, args.gymnasium, *network)
    bar = options.progress(total=args.steps, unit="step", unit_scale=True, desc="compiling")

    def show(steps: int, mean_return: float | None) -> None:
        bar.set_description_str(
            "training" if mean_return is None else f"return {mean_return:.1f}", refresh=False
        )
        bar.update(min(steps, args.steps) - bar.n)

    with bar, contextlib.redirect_stdout(sys.stderr):  # an env may print
        try:
            result, policy = train(job, args.steps, args.device, sinks, show)
        except SystemExit as error:
            raise ValueError(f"{args.env} called sys.exit({error.code!r}) before training was done") from None
    report = dataclasses.asdict(result)
    if args.json:
        options.print_json("train", report)
    else:
        print(_text(report), flush=True)
    if args.save:
        write_atomically(args.save, encode(dict(tree_flatten(policy.parameters()))))
    if report["interrupted"]:
        raise KeyboardInterrupt
    return 0
