"""What the history costs: on everyday work, for a large undo, for large things, and when it is long."""

import json
import os
import re
import shutil
import sys
import time
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import work
from arms import Arm, add_worktree, mount, run, timed, unmount
from costs import memory
from report import header, ratios, row, spread

STEPS = 100_000
SHORT_STEPS = "import subprocess\nfor _ in range(2000): subprocess.run(['sh', '-c', 'date +%N >>README'])\n"


def open_arm(main: Path, name: str, policy: str) -> Arm:
    worktree = add_worktree(main, name)
    # A guard reads the policy once, and only the user's own file leaves the next command without a warning.
    config = main.parent / f"{name}.config"
    (config / "treeguard").mkdir(parents=True)
    (config / "treeguard/config.toml").write_text(policy)
    os.environ["XDG_CONFIG_HOME"] = str(config)
    mount(worktree)
    arm = Arm("treeguard", worktree)
    arm.time("sleep 1; git status --short")
    del os.environ["XDG_CONFIG_HOME"]
    return arm


def everyday(on: Arm, off: Arm, works: Sequence[work.Work], rounds: int) -> None:
    header("With the history, as a ratio to the same guard without", "work", "without", "with", "target")
    for each in works:
        times: dict[int, list[float]] = {id(on): [], id(off): []}
        for turn in range(rounds):
            for arm in (on, off) if turn % 2 else (off, on):
                times[id(arm)].append(min(work.once(each, arm) for _ in range(each.repeats)))
        target = 1.15 if each.name.startswith("rm") else 1.05
        row(each.name, f"{median(times[id(off)]) * 1000:.0f} ms", spread(ratios(times[id(on)], times[id(off)])), target)


def large_undo(arm: Arm, rounds: int) -> None:
    header("Undoing a step of 10,000 files, as a ratio to `cp -a` of them", "step", "cp -a", "undo", "target")
    copy = arm.worktree.with_name("copied")
    copied: list[float] = []
    removal: list[float] = []
    unpacking: list[float] = []
    for _ in range(rounds):
        arm.time(work.EMPTY)
        arm.time(work.UNPACK)
        os.sync()
        copied.append(timed(arm.worktree, "cp", "-a", "scratch", copy))
        shutil.rmtree(copy)
        for times, script in ((unpacking, ":"), (removal, "rm -rf scratch")):
            arm.time(script)
            run(arm.worktree, "treeguard", "history", "--json")
            os.sync()
            times.append(timed(arm.worktree, "treeguard", "undo", "--json"))
            run(arm.worktree, "treeguard", "undo", "--json")
    for name, times in (("removing them", removal), ("unpacking them", unpacking)):
        row(name, f"{median(copied) * 1000:.0f} ms", spread(ratios(times, copied)), 2)


def long_history(main: Path, arm: Arm) -> None:
    guard = mount(arm.worktree)
    agent = main.parent / "aider"
    agent.write_text(SHORT_STEPS)
    header("The guard's memory", "steps", "memory")
    for count in range(2000, 8001, 2000):
        run(arm.worktree, "treeguard", "run", "--quiet", "--", sys.executable, agent)
        row(count, f"{memory(guard):.1f} MB")

    # The last real step, again and again under new numbers.
    last = json.loads(run(arm.worktree, "treeguard", "history", "--json"))[-1]["step"]
    steps = main / ".git/worktrees" / arm.worktree.name / "treeguard/history/journal"
    record = steps.read_text().splitlines()[-1].split(" ", 2)[2]
    with steps.open("w") as file:
        for number in range(last + 1, last + 1 + STEPS):
            line = f" {number} " + re.sub(r'"number":\d+', f'"number":{number}', record)
            file.write(f"{zlib.crc32(line.encode()):08x}{line}\n")
    header(f"With {STEPS:,} steps", "command", "the least of three", "target")
    (steps.parent / "next").unlink()
    (steps.parent / "usage").unlink()
    time.sleep(1)
    since = datetime.now(UTC).strftime("%FT%TZ")
    arm.time("echo last >>README")
    whole = (["history"], ["history", "--json"], ["history", "--", "README"])
    latest = (["history", "--since", since], ["diff", "--since", since], ["undo", "--dry-run"])
    for words in (*whole, *latest):
        least = min(timed(arm.worktree, "treeguard", *words) for _ in range(3))
        row(" ".join(words).replace(since, "NOW"), f"{least:.3f} s", "1 s" if words in whole else "as with few")


def large_things(main: Path) -> None:
    header("What large things cost", "work", "cost", "target")
    worktree = add_worktree(main, "large-things")
    records = main / ".git/worktrees/large-things/treeguard/history"
    guard = mount(worktree)

    def step(script: str) -> None:
        run(worktree, "treeguard", "run", "--quiet", "--", "sh", "-ec", script)
        run(worktree, "treeguard", "history", "--since", "1s", "--json")

    run(worktree, "sh", "-ec", "mkdir -p scratch/many; cd scratch/many; seq 100000 | xargs touch")
    step("sleep 2; ls scratch")
    before = memory(guard)
    step("mv scratch/many scratch/moved")
    row("renaming a folder of 100,000 files", f"{memory(guard) - before:.1f} MB of the guard's memory", "10 MB")

    def sql(statement: str) -> None:
        step(f"python3 -c 'import sqlite3, sys; sqlite3.connect(\"scratch/db\").executescript(sys.argv[1])' '{statement}'")

    rows = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000)"
    sql(f"create table t(x); {rows} insert into t select randomblob(960) from n")
    for number in range(1, 101):
        sql(f"update t set x = randomblob(960) where rowid = {number * 1999}")
    size, stored = (int(run(main, "du", "-sB1", path).split()[0]) / 1e6 for path in (worktree / "scratch/db", records))
    row(f"100 changes of one row, in a database of {size:.0f} MB", f"{stored:.0f} MB on the disk", "250 MB")
    unmount(worktree)


def measure(main: Path, works: Sequence[work.Work], rounds: int) -> None:
    on, off = open_arm(main, "with-history", ""), open_arm(main, "without-history", "history_size = 0")
    try:
        everyday(on, off, works, rounds)
        large_undo(on, rounds)
        large_things(main)
        long_history(main, on)
    finally:
        on.close()
        off.close()
