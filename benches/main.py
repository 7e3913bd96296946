"""The benchmark. `benches/run` fetches what it needs, and starts it."""

import argparse
import atexit
import os
import platform
import signal
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import cold
import costs
import growth
import report
import steps
import work
from arms import NAMES, Arm, make_arm, make_repository, run, unmount_all

QUICK = ["session", "warm rg", "import", "commit", "npm ci", "uv sync", "unpack", "rm -rf"]
QUICK_ROUNDS_IN_A_SESSION = 4


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run")
    parser.add_argument("cache", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--only", action="append", default=[])
    parser.add_argument("--arms", type=lambda names: ["plain", "treeguard", "floor", *names.split(",")], default=NAMES)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    options.rounds = options.rounds or (1 if options.quick else 5)
    if options.quick:
        options.only += QUICK
    return options


def make_arms(stack: ExitStack, checkout: Path, names: Sequence[str]) -> list[Arm]:
    arms = [make_arm(checkout, name) for name in NAMES if name in names]
    for arm in arms:
        stack.callback(arm.close)
        # Git reads each file that is as new as its index, until it has written that once more.
        run(arm.worktree, "sh", "-c", "sleep 1; git status --short")
    os.sync()
    return arms


def make_tree(cache: Path, checkout: Path, archive: Path) -> None:
    make_repository(cache, "tree", checkout, {"venv": ".venv", "modules/node_modules": "node_modules"})
    files = run(checkout, "git", "ls-files").splitlines()
    with tarfile.open(archive, "w") as tar:
        for name in files[:10_000]:
            tar.add(checkout / name, name)
    print(f"\nThe tree has {len(files):,} files.")


def main() -> None:
    options = parse()
    scratch: Path = options.scratch
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("ended"))

    def wanted(name: str) -> bool:
        return not options.only or any(word in name for word in options.only)

    checkout, archive, packages = scratch / "main", scratch / "files.tar", scratch / "packages"
    (scratch / "home").mkdir()
    os.environ.update(HOME=str(scratch / "home"), TMPDIR=str(scratch))
    os.environ.update(MAIN=str(checkout), ARCHIVE=str(archive), PACKAGES=str(packages))
    for key, value in [("user.name", "Worker"), ("user.email", "worker@example.com"), ("gc.auto", "0")]:
        run(scratch, "git", "config", "--global", key, value)
    atexit.register(unmount_all, scratch)
    version = run(scratch, "git", "--version").strip()
    print(f"Linux {platform.release()}, {os.cpu_count()} cores, {version}, uid {os.getuid()}")
    works = [each for each in work.ALL if wanted(each.name)]
    # With `history`, the other words pick the work of that part alone.
    with_history, works = works or work.ALL, [] if "history" in options.only else works
    results: dict[str, work.Samples] = {}

    def show(found: dict[str, work.Samples]) -> None:
        for name, samples in found.items():
            report.work_row(name, samples, cold.TARGETS.get(name))
        results.update({name: found[name] for name in cold.CHARTED if name in found})

    if wanted("session"):
        make_repository(options.cache, "django", scratch / "django", {"django_venv": ".venv"})
        count = (options.rounds + 1) // 2  # each has twenty rounds of its own
        length = QUICK_ROUNDS_IN_A_SESSION if options.quick else len(cold.MODULES)
        report.work_header(count)
        with ExitStack() as stack:
            show(cold.sessions(make_arms(stack, scratch / "django", options.arms), count, length))
    if works or any(map(wanted, ("first", "start", "requests", "ready", "history"))):
        make_tree(options.cache, checkout, archive)
        if works or wanted("requests") or wanted("history"):
            run(scratch, "cp", "-a", "--no-preserve=ownership", options.cache / "packages", packages)
        with ExitStack() as stack:
            arms = make_arms(stack, checkout, options.arms if works or wanted("first") else NAMES[:2])
            report.work_header(options.rounds)
            if wanted("first"):
                show(cold.first_commands(arms, options.rounds))
            for arm in arms:
                if works and not arm.shell:
                    arm.start()
            for each in works:
                results[each.name] = work.measure(each, arms, options.rounds)
                report.work_row(each.name, results[each.name], each.target)
            arms[1].close()
            if wanted("start"):
                costs.start(arms[0], arms[1].worktree, options.rounds)
            if wanted("requests"):
                costs.requests(arms[1].worktree, works or work.ALL)
        if wanted("history"):
            steps.measure(checkout, with_history, options.rounds)
        if wanted("ready"):
            costs.ready(checkout)
    if "import by main's path" in results and "import sympy" in results:
        both = results["import by main's path"]["treeguard"], results["import sympy"]["treeguard"]
        print(f"\nAn import by main's path, to the same by the worktree's: {report.spread(report.ratios(*both))}")
    charted = {name: samples for name, samples in results.items() if report.COLOURS.keys() <= samples.keys()}
    (scratch / "chart.svg").write_text(report.chart(charted))
    if wanted("inherit 50,000"):
        costs.inherit(scratch, options.rounds)
    if wanted("scale"):
        costs.scale(scratch)
    if wanted("workers"):
        costs.workers(scratch)
    if wanted("growth"):
        growth.measure(scratch)
    if wanted("fetch"):
        growth.first_fetch(scratch, options.rounds)
    if wanted("log"):
        subprocess.run([scratch / "benches/log.py", "--binary", scratch / "bin/treeguard"], check=False)


if __name__ == "__main__":
    main()
