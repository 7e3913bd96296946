"""What a workspace costs: to start, in requests, in memory, with many at once, and beside a clone."""

import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from arms import START_UP, Arm, add_worktree, commit_all, mount, run, timed, unmount
from report import header, ratios, row, spread
from work import STATUS, Work

TRUE = ("treeguard", "run", "--", "true")


def memory(pid: int) -> float:
    """Resident megabytes."""
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def processor_time(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def cold_start(worktree: Path) -> float:
    unmount(worktree)
    return timed(worktree, *TRUE)


def start(plain: Arm, worktree: Path, rounds: int) -> None:
    status, cold, again, join = [], [], [], []
    for _ in range(rounds):
        status.append(min(plain.time(STATUS) for _ in range(3)))
        cold.append(min(cold_start(worktree) for _ in range(3)))
        time.sleep(START_UP)
        again.append(min(timed(worktree, *TRUE) for _ in range(3)))
        mount(worktree)
        time.sleep(START_UP)
        join.append(min(timed(worktree, *TRUE) for _ in range(3)))
    unmount(worktree)
    header("Starting, as a ratio to one plain `git status`", "work", "time", "ratio", "target")
    for name, times, target in [("run, cold", cold, 1), ("run, once more", again, 1), ("run, joining", join, 0.2)]:
        found = ratios(times, status)
        verdict = "met" if median(found) <= target else "missed"
        row(name, f"{median(times) * 1000:.0f} ms", spread(found), f"{target}: {verdict}")


def requests(worktree: Path, works: Sequence[Work]) -> None:
    """Counts the lines of a guard that traces each request."""
    unmount(worktree)
    trace = Path(run(worktree, "git", "rev-parse", "--absolute-git-dir").strip()) / "treeguard/guard.log"
    run(worktree, "env", "TREEGUARD_TRACE=debug", "treeguard", "mount", "--json")
    arm = Arm("treeguard", worktree)
    header("FUSE requests", "work", "requests", "most of them")
    for work in works:
        for script in [work.before, work.script, work.after] * min(work.repeats, 2) + [work.before, "sleep 0.4"]:
            arm.time(script)
        trace.write_bytes(b"")
        arm.time(work.script)
        kinds = Counter(re.findall(rb"FUSE\( *\d+\) ino \w+ ([A-Z_]+)", trace.read_bytes()))
        row(work.name, kinds.total(), ", ".join(f"{n} {kind.decode().lower()}" for kind, n in kinds.most_common(7)))
        arm.time(work.after)
    arm.close()


def generated(main: Path, files: int, refs: int) -> Path:
    """A worktree of a repository with this many files, and a third as many in main's `node_modules`."""
    for top, count in [(main, files), (main / "node_modules", files // 3)]:
        for number in range(count):
            if number % 30 == 0:
                folder = top / f"a{number // 3000}/b{number // 30}"
                folder.mkdir(parents=True)
            (folder / f"source-file-{number}.c").touch()
    commit_all(main)
    head = run(main, "git", "rev-parse", "HEAD").strip()
    (main / ".git/packed-refs").write_text("".join(f"{head} refs/tags/t{number:06}\n" for number in range(refs)))
    return add_worktree(main, main.name + "-worker")


def scale(scratch: Path) -> None:
    cells = ["files", "refs", "run, cold", "run, joining", "idle guard", "for each file known", "CPU in 3 idle s"]
    header("Growth with the repository", *cells)
    for files, refs in [(300, 0), (300_000, 50_000)]:
        worktree = generated(scratch / f"generated-{files}", files, refs)
        run(worktree, *TRUE)  # it inherits
        os.sync()
        cold = median(cold_start(worktree) for _ in range(9))
        unmount(worktree)
        arm, pid = Arm("treeguard", worktree), mount(worktree)
        idle = memory(pid)
        arm.time("find a* -type f -size 0; sleep 2")
        join = median(timed(worktree, *TRUE) for _ in range(9))
        each = f"{(memory(pid) - idle) * 1e6 / files:.0f} bytes" if refs else ""
        time.sleep(1)
        before = processor_time(pid)
        time.sleep(3)
        used = f"{(processor_time(pid) - before) * 1000:.1f} ms"
        row(files, refs, f"{cold * 1000:.0f} ms", f"{join * 1000:.0f} ms", f"{idle:.1f} MB", each, used)
        arm.close()


def workers(scratch: Path) -> None:
    """More workers than cores queue for them, so each guard's own processor time is the fair measure."""
    main = scratch / "generated-crowd"
    generated(main, 1500, 0)
    script = "for n in 1 2 3 4 5; do cp -r a0/b1 new; git add -A; git commit -qm add; git rm -rq new; "
    script += "git commit -qm remove; git status --short; done"
    trees = [add_worktree(main, f"crowd-{number}") for number in range(32)]
    header("Workers at once, each making 10 commits", "workers", "each guard's CPU", "each guard's memory")
    for count in (1, 8, 32):
        pids = [mount(tree) for tree in trees[:count]]
        time.sleep(1)
        before = [processor_time(pid) for pid in pids]
        jobs = " ".join(f"treeguard -C {tree.name} run -- sh -ec '{script}' &" for tree in trees[:count])
        run(scratch, "sh", "-c", f"{jobs} wait")
        used = median(processor_time(pid) - then for pid, then in zip(pids, before))
        row(count, f"{used * 1000:.0f} ms", f"{median(map(memory, pids)):.1f} MB")
        for tree in trees[:count]:
            unmount(tree)


def ready(main: Path) -> None:
    place, copy = main.parent / "ready", "cp -a .venv node_modules ../ready"
    worktree = "git worktree add -q --detach ../ready"
    ways = {
        "git clone, and a copy of the dependencies": f"git clone -q --no-local . ../ready; {copy}",
        "the same, with hard-linked objects": f"git clone -q . ../ready; {copy}",
        "git worktree add, and a copy": f"{worktree}; {copy}",
        "git worktree add, and treeguard mount": f"{worktree}; treeguard -C ../ready mount --json",
    }
    header("A ready workspace", "way", "time, least of 2", "more disk")
    for name, script in ways.items():
        times = []
        for _ in range(2):
            os.sync()
            before = int(run(main, "du", "-sk", ".git").split()[0])
            times.append(timed(main, "sh", "-ec", script))
            used = int(run(main, "du", "-skc", ".git", place).splitlines()[-1].split()[0]) - before
            unmount(place)
            shutil.rmtree(place)
            run(main, "git", "worktree", "prune")
        row(name, f"{min(times):.1f} s", f"{used / 1024:.0f} MiB")


def inherit(scratch: Path, rounds: int) -> None:
    """A worktree's first start, beside `cp -a` of the same 50,000 files."""
    main = scratch / "generated-inherit"
    for number in range(50_000):
        folder = main / f"node_modules/package-{number // 100}/lib-{number // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"module-{number}.js").write_bytes(b"x" * (200 << number % 8))
    commit_all(main)
    copied, inherited = [], []
    for number in range(rounds):
        plain, guarded = (add_worktree(main, f"inherit-{name}-{number}") for name in ("plain", "guarded"))
        for tree in (plain, guarded) if number % 2 else (guarded, plain):
            os.sync()
            if tree == plain:
                copied.append(timed(main, "cp", "-a", "node_modules", plain))
            else:
                inherited.append(timed(guarded, *TRUE))
    header("Inheriting 50,000 files", "cp -a", "the first start", "ratio", "target")
    row(f"{median(copied):.1f} s", f"{median(inherited):.1f} s", spread(ratios(inherited, copied)), 0.8)
