"""The repository, and the ways of reaching a worktree of it that are compared."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# Runs beside the work, inside the guard where there is one, so that no start-up is timed.
# It goes by an agent's name, so that each script is a step of the history.
STOPWATCH = """
import subprocess, sys, time
for line in sys.stdin:
    start = time.perf_counter()
    done = subprocess.run(["sh", "-ec", line], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    print(time.perf_counter() - start, done.returncode, flush=True)
"""


def run(directory: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE, text=True).stdout


def timed(directory: Path, *command: str | Path) -> float:
    start = time.perf_counter()
    run(directory, *command)
    return time.perf_counter() - start


def commit_all(main: Path) -> None:
    (main / ".gitignore").write_text(".venv/\nnode_modules/\ntarget/\n__pycache__/\n/scratch/\n")
    run(main, "git", "init", "-q", "-b", "main")
    run(main, "git", "-c", "core.bigFileThreshold=0", "add", "-A")  # straight into one pack
    run(main, "git", "commit", "-qm", "first")


def make_repository(cache: Path, source: str, main: Path, dependencies: dict[str, str]) -> None:
    run(cache, "cp", "-r", source, main)
    commit_all(main)
    run(main, "git", "pack-refs", "--all")
    for name, place in dependencies.items():
        run(cache, "cp", "-r", "--preserve=timestamps", name, main / place)


def add_worktree(main: Path, name: str) -> Path:
    path = main.parent / name
    run(main, "git", "worktree", "add", "-q", "-b", name, path)
    return path


def mount(worktree: Path, *flags: str) -> int:
    """Returns the guard's pid."""
    return int(json.loads(run(worktree, "treeguard", "mount", "--json", *flags))["pid"])


def unmount(worktree: Path) -> None:
    subprocess.run(["treeguard", "unmount", "--force"], cwd=worktree, stderr=subprocess.DEVNULL, check=False)


def unmount_all(scratch: Path) -> None:
    for gitfile in scratch.glob("*/.git"):
        unmount(gitfile.parent)


GUARDS: dict[str, Sequence[str]] = {
    "treeguard": [],
    "here": ["--here"],
    "native": ["--native"],
}
PEERS = ["bindfs", "fuse-overlayfs"]
NAMES = ["plain", *GUARDS, "floor", *PEERS]
# An agent takes longer than this to start and to think.
START_UP = 2


@dataclass
class Arm:
    """One way to a worktree. A guard that is not mounted starts with the first script, as under a plain `run`."""

    name: str
    worktree: Path
    shell: subprocess.Popen[str] | None = None

    @property
    def directory(self) -> Path:
        return self.worktree if self.name == "plain" or self.name in GUARDS else self.worktree.with_suffix(".mount")

    def time(self, script: str) -> float:
        if self.shell is None:
            wrapper = ["treeguard", "run", "--quiet", *GUARDS[self.name], "--"] if self.name in GUARDS else []
            program = Path(os.environ["HOME"], "aider")
            program.write_text(STOPWATCH)
            command = [*wrapper, sys.executable, str(program)]
            pipe = subprocess.PIPE
            self.shell = subprocess.Popen(command, cwd=self.directory, stdin=pipe, stdout=pipe, text=True)
        assert self.shell.stdin and self.shell.stdout
        print(script, file=self.shell.stdin, flush=True)
        seconds, status = self.shell.stdout.readline().split()
        if status != "0":
            raise RuntimeError(f"{self.name}: `{script}` exited with {status}")
        return float(seconds)

    def start(self) -> None:
        """Starts afresh, with nothing of FUSE's cached, and lets the start-up pass."""
        self.close()
        if self.directory != self.worktree:
            self.mount()
        self.time(f"sleep {START_UP}")

    def mount(self) -> None:
        upper, work = (self.worktree.with_suffix(suffix) for suffix in (".upper", ".work"))
        for folder in (self.directory, upper, work):
            folder.mkdir(exist_ok=True)
        options = {
            "floor": [str(self.worktree)],
            "bindfs": ["--no-allow-other", str(self.worktree)],
            "fuse-overlayfs": ["-o", f"lowerdir={self.worktree},upperdir={upper},workdir={work}"],
        }
        server = subprocess.Popen([self.name, *options[self.name], self.directory], stderr=subprocess.DEVNULL)
        while not os.path.ismount(self.directory):
            if server.poll():
                raise RuntimeError(f"{self.name} cannot mount")
            time.sleep(0.01)

    def leave(self) -> None:
        if self.shell:
            self.shell.communicate()
            self.shell = None

    def close(self) -> None:
        self.leave()
        if self.name in GUARDS:
            unmount(self.worktree)
        elif os.path.ismount(self.directory):
            run(self.worktree, "fusermount3", "-uz", self.directory)


def make_arm(main: Path, name: str) -> Arm:
    if name == "here":
        arm = Arm(name, main.with_name(f"{main.name}-here"))
        run(main, "git", "clone", "-q", ".", arm.worktree)
    else:
        arm = Arm(name, add_worktree(main, f"{main.name}-{name}"))
    if name in GUARDS and name != "here":  # it inherits them
        run(arm.worktree, "treeguard", "run", "--quiet", *GUARDS[name], "--", "true")
        arm.close()
    else:
        run(main, "cp", "-a", *(it for it in (".venv", "node_modules") if (main / it).exists()), arm.worktree)
    return arm


def rotated(arms: Sequence[Arm], turn: int) -> list[Arm]:
    """Each turn starts with another arm."""
    return [*arms[turn % len(arms) :], *arms[: turn % len(arms)]]
