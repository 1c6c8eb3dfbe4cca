"""Show what would make numbers on this machine misleading or slow.

examples:
  rlperf doctor
  rlperf doctor --calibrate            two minutes; its report can be pasted into a bug report

exit status: 0 whatever the warnings; 2 the calibration found a wrong kernel, could not confine a script,
or could not pair its work
"""

import argparse

from rlperf.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help = "also check the fused kernels and a script's confinement, and measure the error of a comparison"
    parser.add_argument("--calibrate", action="store_true", help=help)
    parser.add_argument(
        "--duration", type=options.seconds, default=2, help="seconds to watch for noise (default: 2)"
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from rlperf.survey import doctor

    findings, calibration = doctor.examine(args.duration), None
    if args.calibrate:
        from rlperf.survey.calibration import measuring, report

        with options.showing_progress() as bar:
            calibration = measuring.calibrate(bar.status)
    if args.json:
        rows = [{"topic": f.topic, "found": f.found, "mend": f.fix, "ok": not f.fix} for f in findings]
        options.print_json(
            "doctor", {"findings": rows, "calibration": calibration and report.fields(calibration)}
        )
    else:
        print(report.markdown(findings, calibration) if calibration else doctor.findings_text(findings))
    return 2 if calibration and calibration.has_failed else 0
