"""Kills `treeguard undo`, or the guard beside it or just after a step, and checks that all or nothing was undone."""

from __future__ import annotations

import os
import random
import signal
import subprocess
import time
from pathlib import Path

from world import PATIENCE, World, differences, fingerprint, output, run

VICTIMS = ["undo", "guard in an undo", "guard after a step"]
BUILD = """mkdir -p undo/{a,b,c}; for file in undo/{a,b,c}/{1..100}; do echo $RANDOM >$file; done
git add undo/a; git commit -qm Build; echo $RANDOM >>undo/a/1; git stash -q; git add undo/b"""
DESTROY = "git stash drop -q; git reset -q --hard HEAD~; mv undo/c undo/d; echo x >undo/d/1; echo x >undo/new"
GIT_STATE = "export GIT_OPTIONAL_LOCKS=0; git rev-parse HEAD; git ls-files --stage | cksum; git stash list --format=%H"


def inside(worktree: Path, script: str) -> str:
    return output("treeguard", "run", "--quiet", "--", "bash", "-ec", script, cwd=worktree)


def state(worktree: Path) -> dict[str, str]:
    """The start of a command rolls back an undo that was killed."""
    found = {"git": inside(worktree, GIT_STATE)}
    return found | {str(path): fingerprint(path) for path in (worktree / "undo").rglob("*")}


def crash(world: World, worktree: Path, victim: str, chance: random.Random) -> tuple[bool, str]:
    """Returns whether the kill left the undo to be done again, and the fault if there is one."""
    inside(worktree, f"rm -rf undo; {BUILD}")
    before = state(worktree)
    output("treeguard", "mount", cwd=worktree)
    guard = os.pidfd_open(world.guard_pids()["victim"])
    inside(worktree, DESTROY)
    if victim == "guard after a step":
        time.sleep(chance.uniform(0, 0.02))
        signal.pidfd_send_signal(guard, signal.SIGKILL)
        after = state(worktree)
    else:
        after = state(worktree)
        # A whole undo, and its reversal, tell how long one takes on this machine just now.
        start = time.monotonic()
        output("treeguard", "undo", cwd=worktree)
        length = time.monotonic() - start
        output("treeguard", "undo", cwd=worktree)
        undo = subprocess.Popen(["treeguard", "undo"], cwd=worktree, stderr=subprocess.DEVNULL)
        time.sleep(chance.uniform(0, length))
        if victim == "undo":
            undo.kill()
        else:
            signal.pidfd_send_signal(guard, signal.SIGKILL)
        undo.wait(PATIENCE)
    os.close(guard)

    now = state(worktree)
    if now not in (before, after):
        return True, f"half an undo is left: {min(differences(now, before), differences(now, after), key=len)}"
    again = run("treeguard", "undo", cwd=worktree) if now == after else None
    left = differences(state(worktree), before)
    run("treeguard", "unmount", cwd=worktree)
    return now == after, f"the next undo left {left}: {again and again.stderr}" if left else ""
