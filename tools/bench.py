"""`make bench`: the core benchmarks on HEAD~1 and HEAD, their comparison, and the dashboard."""

import os
import re
import subprocess
import sys

# A fixed list, so that the time stays within five minutes however the suite grows.
CORE = [
    r"^env\.\w+\.track_time\('CartPole-v1'",
    r"^stopwatch\.",
    r"^vector\.(Sync|Async)\.track_time\('CartPole-v1', 2\)",
    r"^vector\.Numpy\.track_time\('CartPole-v1', (16|256|4096)\)",
    r"^vector\.Mlx\.track_time\('CartPole-v1', (16|256|4096), '\w+', 'fused'",
    r"^matrix\.\w+\.track_time\('matmul', 100\b",
    r"^policy\.Forward\.track_time\('4x2', 256,",
    r"^ppo\.Gae\.track_time\('128x4096', '\w+', 'fused'",
    r"^replay\.Sample\.track_time\(100000, 512, 'cpu'",
    r"^training\.Iteration\.track_time\(16, '\w+', 'fused'",
    r"^codec\.Trajectory\.track_time\(100, 1000\)",
]


def git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else ""


def asv(*arguments: str) -> int:
    return subprocess.run([sys.executable, "-m", "asv", *arguments]).returncode


def without_other_cases(table: str) -> str:
    """asv's comparison lists every stored case; the others were not measured just now."""

    def wanted(line: str) -> bool:
        row = re.search(r"\| (\w+\.\w+\.track_.*?) *\|$", line)
        return not row or any(re.search(pattern, row[1]) for pattern in CORE)

    return "\n".join(filter(wanted, table.splitlines()))


def compare() -> int:
    command = [sys.executable, "-m", "asv", "compare", "HEAD~1", "HEAD"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    print(without_other_cases(done.stdout), flush=True)
    return done.returncode


def has_parent() -> bool:
    if not git("rev-parse", "--verify", "HEAD~1") and git("rev-parse", "--is-shallow-repository") == "true":
        print("This clone is shallow; fetching HEAD's parent.", flush=True)
        remote = git("remote").partition("\n")[0]
        git("fetch", "--depth=2", remote, git("rev-parse", "HEAD"))
    return bool(git("rev-parse", "--verify", "HEAD~1"))


def main() -> int:
    if not git("rev-parse", "--verify", "HEAD"):
        print("asv measures commits, so this must be a git clone.", file=sys.stderr)
        return 2
    compared = has_parent()
    os.environ["RLPERF_ALL"] = "1"  # it is there to show real timings of both commits
    filters = [part for pattern in CORE for part in ("--bench", pattern)]
    commits = "--max-count=2 HEAD" if compared else "HEAD^!"
    status = asv("run", *filters, "--show-stderr", "--", commits)
    if status not in (0, 2):  # 2: some benchmark failed, and the rest are still worth showing
        return status
    if compared:
        status = compare() or status
    status = asv("publish") or status
    if not compared:
        print("\nHEAD has no parent here, so only HEAD was measured.")
    if git("status", "--porcelain", "--", "rlperf"):
        print("\nUncommitted edits were not measured; `.venv/bin/rlperf check HEAD` times those.")
    print("\nTimes are per unit of work; n/a is a case that this machine or commit cannot run.")
    print("The dashboard is in .asv/html. To open it: make dashboard")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
