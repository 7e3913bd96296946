#!/usr/bin/env python3
"""Times `treeguard log` on a generated log, and measures its memory.

The target is a second for each million events, and 50 MB whatever their number.
Exits with 1 if a command's median misses it.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

SECONDS_PER_MILLION = 1.0
MOST_MEGABYTES = 50.0
WORKERS = [f"BUG-{number}" for number in range(770, 778)]
QUERIES = [
    [],
    ["--json"],
    ["--export"],
    ["--summary"],
    ["--escapes"],
    ["--worker", WORKERS[0]],
    ["src/module7/file7.py"],
    ["--path", "*/file7.py"],
]


@dataclass
class Result:
    command: str
    events: int
    seconds: float
    least_seconds: float
    most_seconds: float
    cpu_seconds: float
    megabytes: float

    def meets_target(self) -> bool:
        allowed = SECONDS_PER_MILLION * max(self.events / 1e6, 1)
        return self.seconds < allowed and self.megabytes < MOST_MEGABYTES


def changes(main: Path) -> Iterator[tuple[bool, str]]:
    """Endless events without their time, and whether each is an alarm.

    One change in ten escapes, and one in four is a save by rename.
    """
    dice = random.Random(7)
    while True:
        worker, roll = dice.choice(WORKERS), dice.getrandbits(32)
        name = f"src/module{roll % 97}/file{roll % 1009}.py"
        escapes = dice.random() < 0.1
        landed = f"{main}/.worktrees/{worker}/{name}"
        asked = f"{main}/{name}" if escapes else landed
        decision, rule = ("redirected", "main-checkout") if escapes else ("allowed", "worktree")
        who = f'"worker":"{worker}","pid":{1000 + roll % 30000},"process":"python3"'
        steps = [("write", f'"{asked}"', landed)]
        if dice.random() < 0.25:
            steps = [
                ("create", f'"{asked}.tmp.{roll}"', f"{landed}.tmp.{roll}"),
                ("rename", f'"{asked}.tmp.{roll}","to":"{asked}"', landed),
            ]
        for op, path, target in steps:
            what = f'"op":"{op}","decision":"{decision}","path":{path},"target":"{target}"'
            yield escapes, f'{who},{what},"rule":"{rule}"}}\n'


def make_repository(main: Path, events: int) -> None:
    git = ["git", "-C", str(main), "-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "first"], check=True)
    for worker in WORKERS:
        subprocess.run([*git, "worktree", "add", "-q", f".worktrees/{worker}"], check=True)
    write_events(main, events)


def write_events(main: Path, events: int) -> None:
    log = main / ".git/treeguard/log"
    log.mkdir(parents=True)
    with (log / "escapes.jsonl").open("w") as alarms, (log / "routine.jsonl").open("w") as routine:
        second = ""
        for number, (is_alarm, rest) in zip(range(events), changes(main)):
            if number % 100 == 0:
                second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1_768_000_000 + number // 100))
            (alarms if is_alarm else routine).write(f'{{"v":1,"time":"{second}.{number % 100:02}0Z",{rest}')


def run_once(command: list[str]) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak megabytes. The last is never below what this script itself uses."""
    start = time.perf_counter()
    discard = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ, file_actions=discard), 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def measure(binary: str, events: int, rounds: int) -> Iterator[Result]:
    with tempfile.TemporaryDirectory(prefix="treeguard-bench-") as scratch:
        main = Path(scratch).resolve()
        make_repository(main, events)
        log = [binary, "-C", str(main), "log"]
        tallies = json.loads(subprocess.check_output([*log, "--summary", "--json"]))
        read = sum(tally["allowed"] + tally["redirected"] for tally in tallies)
        if read != events:
            sys.exit(f"treeguard read {read} of {events} events")
        # The queries take turns, so that they share the machine's good and bad moments.
        turns = [[run_once(log + query) for query in QUERIES] for _ in range(rounds)]
        for query, runs in zip(QUERIES, zip(*turns)):
            seconds, cpu, megabytes = zip(*runs)
            yield Result(
                command=" ".join(["log", *query]),
                events=events,
                seconds=statistics.median(seconds),
                least_seconds=min(seconds),
                most_seconds=max(seconds),
                cpu_seconds=statistics.median(cpu),
                megabytes=max(megabytes),
            )


def main() -> int:
    built = Path(__file__).resolve().parent.parent / "target/release/treeguard"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default=str(built), help="a release build of treeguard")
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000], help="each takes 300 bytes of disk")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", action="store_true", help="print the results as a JSON array")
    args = parser.parse_args()
    if not os.access(args.binary, os.X_OK):
        parser.error(f"there is no {args.binary}; run `cargo build --release`")
    if args.rounds < 1 or min(args.events) < 1:
        parser.error("--events and --rounds must be at least 1")
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    results = [result for events in args.events for result in measure(args.binary, events, args.rounds)]
    if args.json:
        print(json.dumps([asdict(result) for result in results], indent=2))
    else:
        print(f"{'command':28}{'events':>12}{'seconds':>9}{'range':>14}{'CPU':>7}{'MB':>5}")
        for it in results:
            spread = f"{it.least_seconds:.2f}-{it.most_seconds:.2f}"
            figures = f"{it.events:>12,}{it.seconds:>9.2f}{spread:>14}{it.cpu_seconds:>7.2f}{it.megabytes:>5.0f}"
            print(f"{it.command:28}{figures}{'' if it.meets_target() else '  misses the target'}")
    return 0 if all(result.meets_target() for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
