"""The benchmark. `scripts/bench` fetches what it needs, and starts it."""

import argparse
import atexit
import os
import platform
import signal
import subprocess
import sys
import tarfile
from contextlib import ExitStack
from pathlib import Path

import costs
import report
import steps
import work
from arms import NAMES, make_repository, open_arm, run, unmount_all


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("cache", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", action="append", default=[])
    options = parser.parse_args()
    scratch: Path = options.scratch
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("ended"))

    def wanted(name: str) -> bool:
        return not options.only or any(word in name for word in options.only)

    checkout, archive = scratch / "main", scratch / "files.tar"
    (scratch / "home").mkdir()
    os.environ.update(HOME=str(scratch / "home"), MAIN=str(checkout), ARCHIVE=str(archive), TMPDIR=str(scratch))
    for key, value in [("user.name", "Worker"), ("user.email", "worker@example.com"), ("gc.auto", "0")]:
        run(scratch, "git", "config", "--global", key, value)
    atexit.register(unmount_all, scratch)
    works = [each for each in work.ALL if wanted(each.name)]
    # With `history`, the other words pick the work of that part alone.
    with_history, works = works or work.ALL, [] if "history" in options.only else works

    if works or any(map(wanted, ("start", "requests", "ready", "history"))):
        make_repository(options.cache, checkout)
        files = run(checkout, "git", "ls-files").splitlines()
        with tarfile.open(archive, "w") as tar:
            for name in files[:10_000]:
                tar.add(checkout / name, name)
        version = run(scratch, "git", "--version").strip()
        print(f"{len(files)} files, Linux {platform.release()}, {os.cpu_count()} cores, {version}, uid {os.getuid()}")
        with ExitStack() as stack:
            arms = {}
            for name in NAMES if works else NAMES[:2]:
                arms[name] = open_arm(checkout, name)
                stack.callback(arms[name].close)
                arms[name].time("sleep 1; git status --short")
            title = f"Ratios to the plain disk: the median of {options.rounds} rounds, and their range"
            report.header(title, "work", *NAMES, "target")
            results = {}
            for each in works:
                results[each.name] = work.measure(each, list(arms.values()), options.rounds)
                report.work_row(each, results[each.name])
            (scratch / "chart.svg").write_text(report.chart({k: v for k, v in results.items() if "bindfs" in v}))
            arms["treeguard"].close()
            if wanted("start"):
                costs.start(arms["plain"], arms["treeguard"].worktree, options.rounds)
            if wanted("requests"):
                costs.requests(arms["treeguard"].worktree, works or work.ALL)
        if wanted("history"):
            steps.measure(checkout, with_history, options.rounds)
        if wanted("ready"):
            costs.ready(checkout)
    if wanted("inherit 50,000"):
        costs.inherit(scratch, options.rounds)
    if wanted("scale"):
        costs.scale(scratch)
    if wanted("workers"):
        costs.workers(scratch)
    if wanted("log"):
        subprocess.run([scratch / "bench-log", "--binary", scratch / "bin/treeguard"], check=False)


if __name__ == "__main__":
    main()
