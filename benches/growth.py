"""Each command at a usual size, and with ten times the files, steps, events, refs or workers."""

import os
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from arms import add_worktree, run, timed, unmount
from costs import generated
from log import write_events
from report import header, ratios, row, spread


@dataclass(frozen=True)
class Size:
    files: int = 5_000
    steps: int = 500
    events: int = 100_000
    refs: int = 2_000
    workers: int = 4


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


ROUNDS = 3
BRANCHES = 2_000
AGENT = "import subprocess, sys\nfor _ in range(int(sys.argv[1])): subprocess.run(['sh', '-c', 'date +%N >>notes'])\n"
# In this order they leave the repository ready for another round. `busy` is the worker with the steps.
COMMANDS = [
    "new short",
    "run short -- sh -c 'date +%N >work; git add work; git commit -qm work'",
    "merge short",
    "remove short",
    "run busy -- touch edited",
    "status",
    "diff busy",
    "history busy",
    "undo busy",
    "restore -w busy notes --list",
    "sync busy",
    "try busy -- true",
    "private busy",
    "stop busy",
    "log --escapes",
    "why -w busy notes",
    "scan",
    "clean --dry-run",
]


def make_repository(main: Path, size: Size) -> None:
    generated(main, size.files, size.refs)
    write_events(main, size.events)
    for number in range(size.workers - 2):
        add_worktree(main, f"{main.name}-idle-{number}")
    agent = main.parent / "aider"
    agent.write_text(AGENT)
    run(main, "treeguard", "new", "busy", "--", sys.executable, agent, str(size.steps))
    os.sync()


def cost(main: Path, command: str) -> Cost:
    """The memory is that of the largest process that the command waits for, so without the guard's."""
    report = main.parent / "memory"
    start = time.perf_counter()
    script = f'exec /usr/bin/time -f %M -o "$0" treeguard {command}'
    done = subprocess.run(["sh", "-c", script, report], cwd=main, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"`treeguard {command}` exited with {done.returncode}: {done.stderr}")
    return Cost(time.perf_counter() - start, int(report.read_text()) * 1024 / 1e6)


def costs_at(main: Path, size: Size) -> list[Cost]:
    make_repository(main, size)
    rounds = [[cost(main, command) for command in COMMANDS] for _ in range(ROUNDS)]
    return [min(each, key=lambda cost: cost.seconds) for each in zip(*rounds)]


def measure(scratch: Path) -> None:
    usual = Size()
    sizes = {"usual": usual} | {name: replace(usual, **{name: 10 * value}) for name, value in asdict(usual).items()}
    columns = [costs_at(scratch / f"grown-{name}", size) for name, size in sizes.items()]
    described = ", ".join(f"{value:,} {name}" for name, value in asdict(usual).items())
    header(f"With {described}, and with ten times one of those: the least of {ROUNDS}", "command", *sizes)
    for command, cells in zip(COMMANDS, zip(*columns)):
        row(command.split(" -- ")[0], *(f"{it.seconds * 1000:.0f} ms, {it.megabytes:.0f} MB" for it in cells))


def first_fetch(scratch: Path, rounds: int) -> None:
    origin = scratch / "many-branches"
    run(scratch, "git", "init", "-q", "-b", "main", origin)
    run(origin, "git", "commit", "-q", "--allow-empty", "-m", "first")
    run(origin, "sh", "-c", f"seq -f 'create refs/heads/b%g main' {BRANCHES} | git update-ref --stdin; git pack-refs --all")
    header(f"A first fetch of {BRANCHES:,} branches", "refs", "plain", "in a worker", "target")
    for form in ("files", "reftable"):
        plain, guarded = [], []
        for number in range(rounds):
            main = scratch / f"fetching-{form}-{number}"
            run(scratch, "git", "init", "-q", "-b", "main", f"--ref-format={form}", main)
            run(main, "git", "commit", "-q", "--allow-empty", "-m", "first")
            run(main, "git", "remote", "add", "origin", origin)
            run(scratch, "cp", "-a", main, f"{main}-plain")
            worktree = add_worktree(main, f"{main.name}-worker")
            plain.append(timed(Path(f"{main}-plain"), "git", "fetch", "-q"))
            guarded.append(timed(worktree, "treeguard", "run", "--", "git", "fetch", "-q"))
            unmount(worktree)
        row(form, f"{min(plain):.2f} s", spread(ratios(guarded, plain)), 2)
