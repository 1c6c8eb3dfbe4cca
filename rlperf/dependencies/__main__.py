"""Install a checkout and the dependencies that it declares into an asv environment."""

import argparse
import sys
from pathlib import Path

from rlperf.dependencies import declared, installing


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m rlperf.dependencies", description=__doc__)
    add = parser.add_argument
    add("environment", type=Path, help="{env_dir}")
    add("checkout", type=Path, help="{build_dir}")
    add("--folder", type=Path, default=Path(), help="look for the declaration from this subfolder upwards")
    add("--extra", action="append", default=[], metavar="NAME", help="optional dependencies; may repeat")
    add("--group", action="append", default=[], metavar="NAME", help="a dependency group; may repeat")
    add("--with", action="append", default=[], dest="more", metavar="PACKAGE", help="add it if it is missing")
    add("--override", metavar="PACKAGE==VERSION", help="install this in place of the commit's own version")
    args = parser.parse_args()
    python, checkout = args.environment.absolute() / "bin" / "python", args.checkout.absolute()
    try:
        found = declared.find(declared.in_folder(checkout), args.folder)
        installing.install(python, checkout, found, installing.Extras(tuple(args.extra), tuple(args.group)))
        if args.override:
            installing.add_version(python, checkout, found, args.override)
        installing.add_without_changes(python, checkout, found, args.more)
    except ValueError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
