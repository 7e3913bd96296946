"""Sends SIGKILL at a random moment of a copy-up, a rename, a commit, a stash, a rewrite of packed-refs or an undo.

After each kill: no lock is left, the other checkouts can work, the next run works and finds every write that was
acknowledged and no half of one, the log has the escapes, main is unchanged, and git fsck is clean.
"""

from __future__ import annotations

import argparse
import itertools
import os
import random
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import crash_undo
import crash_work
from crash_work import KINDS, OPERATIONS
from world import PATIENCE, World, differences, output, run, write

VICTIMS = ["guard", "wrapper", "process group", "guard and group"]
LOCKS_GO_WITHIN = 5
CASES = [*itertools.product(KINDS, VICTIMS), *itertools.product(["undo"], crash_undo.VICTIMS)]
FILES = {".gitignore": ".worktrees\n.env.*\nnode_modules\n", "work": "", "notes/.keep": "", "node_modules/.keep": ""}


class Outcome(NamedTuple):
    kind: str
    victim: str
    midway: bool
    fault: bool


class Fault(Exception):
    pass


def require(problem: object, what: str) -> None:
    if problem:
        raise Fault(f"{what}: {problem}")


class Trial:
    """One repository, which lives through a crash of each kind."""

    def __init__(self, root: Path, nested: bool) -> None:
        self.world = World(root, FILES)
        self.worktree = self.world.add_worktree("victim", nested)
        self.other = self.world.add_worktree("other", not nested)
        self.world.git("tag", "kept")

    def worker(self, mode: str, kind: str, *numbers: int) -> list[str]:
        program = [sys.executable, "-BS", crash_work.__file__, mode, kind, str(self.world.main)]
        return ["treeguard", "run", "--", *program, *map(str, numbers)]

    def crash(self, kind: str, victim: str, number: int, chance: random.Random) -> int:
        """Returns how many operations the worker reported as done."""
        pipe = subprocess.PIPE
        wrapper = subprocess.Popen(
            self.worker("work", kind, number),
            cwd=self.worktree,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            start_new_session=True,
        )
        assert wrapper.stdin and wrapper.stdout
        reports = wrapper.stdout

        def await_report() -> None:
            if not (select.select([reports], [], [], PATIENCE)[0] and reports.readline()):
                os.killpg(wrapper.pid, signal.SIGKILL)
                raise Fault(f"the worker failed before the kill: {wrapper.communicate(timeout=PATIENCE)[1].decode()}")

        await_report()
        self.world.git("pack-refs", "--all")
        guard = os.pidfd_open(self.world.guard_pids()["victim"])
        start = time.monotonic()
        wrapper.stdin.write(b"\n")
        await_report()
        # The first operation tells how long one takes on this machine, just now.
        time.sleep(chance.uniform(0, 1.5 * (time.monotonic() - start)))
        if "guard" in victim:
            signal.pidfd_send_signal(guard, signal.SIGKILL)
        if "group" in victim:
            os.killpg(wrapper.pid, signal.SIGKILL)
        if victim == "wrapper":
            wrapper.kill()
        os.close(guard)
        return 1 + wrapper.communicate(timeout=PATIENCE)[0].count(b"done\n")

    def round(self, kind: str, victim: str, number: int, chance: random.Random) -> bool:
        """Returns whether the kill came before the work was over."""
        work = KINDS[kind](self.world.main, number)
        added = work.files_for_main()
        write(self.world.main, added)
        self.world.git("branch", "spare")
        before = self.world.state_of_main()

        done = self.crash(kind, victim, number, chance)

        # Before the next run. Deleting the spare branch takes the locks of packed-refs and the config.
        deadline = time.monotonic() + LOCKS_GO_WITHIN
        while self.world.locks() and time.monotonic() < deadline:
            time.sleep(0.01)
        require(self.world.locks(), "locks are left before the next run")
        for command in (["commit", "-qm", "Other", "--allow-empty"], ["branch", "-qD", "spare"], ["pack-refs"]):
            other = run("git", *command, cwd=self.other)
            require(other.returncode and other.stderr, f"git {command[0]} in another checkout")
        check = run(*self.worker("check", kind, number, done), cwd=self.worktree)
        require(check.returncode and check.stderr, f"the next run, after {done} operations")
        require(differences(before, self.world.state_of_main()), "main changed")
        require(self.world.locks(), "locks are left")
        require(self.world.fsck(), "git fsck")
        logged = {event["path"] for event in self.world.events("--escapes") if event["worker"] == "victim"}
        escapes = {str(path) for name in work.names[:done] for path in work.escapes(name)}
        require(escapes - logged, "escapes are not in the log")
        for name in added:
            (self.world.main / name).unlink()
        return done < OPERATIONS

    def undo_round(self, victim: str, chance: random.Random) -> bool:
        before = self.world.state_of_main()
        midway, fault = crash_undo.crash(self.world, self.worktree, victim, chance)
        require(fault, "the history")
        require(differences(before, self.world.state_of_main()), "main changed")
        require(self.world.locks(), "locks are left")
        require(self.world.fsck(), "git fsck")
        output("treeguard", "run", "--", "sh", "-ec", "git stash drop; git reset --hard HEAD~; rm -r undo", cwd=self.worktree)
        return midway

    def tear_the_log(self) -> None:
        """A kill cannot cut one short write in two, but a power cut can, so this does it by hand."""
        main, before = self.world.main, self.world.events("--alarms")
        with (main / ".git/treeguard/log/escapes.jsonl").open("a") as log:
            log.write('{"v":1,"time":"20')
        torn = run("treeguard", "log", "--json", "--alarms", cwd=main)
        require(torn.returncode or len(torn.stdout.splitlines()) != len(before), "a torn line hides events")
        require("warning" not in torn.stderr, "a torn line gives no warning")
        output("treeguard", "run", "--", "mkdir", main / "after-the-tear", cwd=self.worktree)
        since = [event["path"] for event in self.world.events("--alarms")[len(before) :]]
        require(since != [str(main / "after-the-tear")] and f"found {since}", "the event after a torn line")


def live_through(cases: list[tuple[str, str]], seed: float) -> list[Outcome]:
    """Stops at the first fault, since the rounds after it would only meet it again."""
    chance = random.Random(seed)
    outcomes: list[Outcome] = []
    trial = Trial(Path(tempfile.mkdtemp(dir=".")).resolve(), nested=chance.random() < 0.5)
    for number, (kind, victim) in enumerate(cases, 1):
        try:
            midway = trial.undo_round(victim, chance) if kind == "undo" else trial.round(kind, victim, number, chance)
            if number == len(cases):
                trial.tear_the_log()
        except (Fault, RuntimeError, subprocess.TimeoutExpired) as fault:
            print(f"FAULT after killing the {victim} in a {kind}: {fault}", flush=True)
            return [*outcomes, Outcome(kind, victim, midway=False, fault=True)]
        outcomes.append(Outcome(kind, victim, midway, fault=False))
    shutil.rmtree(trial.world.root, ignore_errors=True)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/crashes", description=__doc__, epilog="Example: scripts/crashes --rounds 20"
    )
    parser.add_argument("--rounds", type=int, default=500, help="how many kills (default: 500)")
    parser.add_argument("--seed", type=int, default=1, help="decides their order and delays (default: 1)")
    parser.add_argument("--jobs", type=int, default=2, help="repositories to work on at once (default: 2)")
    parser.add_argument("--work", choices=[*KINDS, "undo"], help="only this kind of work")
    parser.add_argument("--victim", choices=VICTIMS + crash_undo.VICTIMS, help="kill only this")
    options = parser.parse_args()
    if options.rounds < 1 or options.jobs < 1:
        parser.error("it takes at least one round and one job")

    chance, start = random.Random(options.seed), time.monotonic()
    cases = [case for case in CASES if options.work in (None, case[0]) and options.victim in (None, case[1])]
    if not cases:
        parser.error("that victim has no part in that work")
    plans = [chance.sample(cases, len(cases))[: options.rounds - past] for past in range(0, options.rounds, len(cases))]
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = list(itertools.chain(*pool.map(live_through, plans, [chance.random() for _ in plans])))

    print(f"{'':20}{'kills':>6}{'midway':>8}")
    for name in dict.fromkeys([*KINDS, "undo", *VICTIMS, *crash_undo.VICTIMS]):
        midway = [outcome.midway for outcome in outcomes if name in (outcome.kind, outcome.victim)]
        print(f"{name:20}{len(midway):6}{sum(midway):8}")
    faults = sum(outcome.fault for outcome in outcomes)
    print(f"{len(outcomes)} rounds in {(time.monotonic() - start) / 60:.1f} minutes, {faults} with a fault")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
