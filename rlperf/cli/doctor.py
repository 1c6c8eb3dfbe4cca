"""Show what would make numbers on this machine misleading or slow.

example:
  rlperf doctor
"""

import argparse

from rlperf.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--duration", type=options.seconds, default=2, help="seconds to watch for noise (default: 2)"
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from rlperf.survey.doctor import examine

    findings = examine(args.duration)
    if args.json:
        rows = [{"topic": f.topic, "found": f.found, "mend": f.fix, "ok": not f.fix} for f in findings]
        options.print_json("doctor", {"findings": rows})
        return 0
    for finding in findings:
        print(f"{'warn' if finding.fix else 'ok':6}{finding.topic:10}{finding.found}")
        if finding.fix:
            print(f"{'':16}fix: {finding.fix}")
    return 0
