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


def make_repository(cache: Path, main: Path) -> None:
    run(cache, "cp", "-r", "tree", main)
    commit_all(main)
    run(main, "git", "pack-refs", "--all")
    run(cache, "cp", "-r", "--preserve=timestamps", "venv", main / ".venv")
    run(cache, "cp", "-r", "modules/node_modules", main)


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
        if gitfile.is_file():
            unmount(gitfile.parent)


@dataclass
class Arm:
    name: str
    worktree: Path
    directory: Path
    guard: int | None = None
    shell: subprocess.Popen[str] | None = None

    def time(self, script: str) -> float:
        if self.shell is None:
            wrapper = ["treeguard", "run", "--quiet", "--"] if self.guard else []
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

    def close(self) -> None:
        if self.shell:
            self.shell.communicate()
            self.shell = None
        if self.guard:
            unmount(self.worktree)
            self.guard = None
        elif os.path.ismount(self.directory):
            run(self.worktree, "fusermount3", "-uz", self.directory)


GUARDS: dict[str, Sequence[str]] = {
    "treeguard": ["--dot-git", "directory"],
    "gitfile": ["--dot-git", "file"],
    "native": ["--native"],
}
PEERS = ["bindfs", "fuse-overlayfs"]
NAMES = ["plain", *GUARDS, *PEERS]


def open_arm(main: Path, name: str) -> Arm:
    worktree = add_worktree(main, name)
    arm = Arm(name, worktree, worktree)
    if name not in GUARDS:  # a guard inherits them
        run(main, "cp", "-a", ".venv", "node_modules", worktree)
    if name in GUARDS:
        arm.guard = mount(worktree, *GUARDS[name])
    elif name in PEERS:
        arm.directory, upper, work = (worktree.with_suffix(suffix) for suffix in (".mount", ".upper", ".work"))
        for folder in (arm.directory, upper, work):
            folder.mkdir()
        layers = f"lowerdir={worktree},upperdir={upper},workdir={work}"
        options = ["--no-allow-other", str(worktree)] if name == "bindfs" else ["-o", layers]
        subprocess.run([name, *options, arm.directory], check=True, stderr=subprocess.DEVNULL)
    return arm
