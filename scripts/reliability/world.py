"""A throw-away repository with an origin and worktrees, and ways to look at it from outside."""

from __future__ import annotations

import hashlib
import json
import os
import subprocess
from pathlib import Path
from typing import Any

# Longer than any step takes on a busy machine. What exceeds it counts as a deadlock.
PATIENCE = 120


def run(*command: str | Path, cwd: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=PATIENCE,
        check=False,
    )


def output(*command: str | Path, cwd: Path) -> str:
    done = run(*command, cwd=cwd)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed in {cwd}: {done.stderr.strip()}")
    return done.stdout


def write(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def differences(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return sorted(key for key in before.keys() | after.keys() if before.get(key) != after.get(key))


class World:
    def __init__(self, root: Path, files: dict[str, str]) -> None:
        """Commits those of `files` that their .gitignore lets in."""
        self.root, self.main, self.origin = root, root / "main", root / "origin.git"
        write(self.main, files)
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Start")
        self.git("clone", "-q", "--bare", ".", self.origin)
        self.git("remote", "add", "origin", self.origin)
        self.git("fetch", "-q")

    def git(self, *arguments: str | Path) -> str:
        return output("git", *arguments, cwd=self.main)

    def add_worktree(self, name: str, nested: bool) -> Path:
        path = (self.main / ".worktrees" if nested else self.root) / name
        self.git("worktree", "add", "-q", "-b", name, path)
        return path

    def state_of_main(self) -> dict[str, str]:
        """Everything of the main checkout's that no worker may change."""
        paths = [self.main / ".git" / name for name in ("HEAD", "index", "config", "info/exclude")]
        for folder, folders, files in os.walk(self.main):
            folders[:] = [name for name in folders if name not in (".git", ".worktrees")]
            paths += [Path(folder, name) for name in folders + files]
        state = {str(path.relative_to(self.main)): fingerprint(path) for path in paths}
        refs = self.git(
            "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads/main", "refs/tags", "refs/stash"
        )
        state["branch"] = self.git("symbolic-ref", "HEAD")
        return state | dict(line.split(" ", 1) for line in refs.splitlines())

    def fsck(self) -> str:
        """What git finds wrong, if anything."""
        done = run("git", "fsck", "--no-dangling", "--no-progress", cwd=self.main)
        return (done.stdout + done.stderr).strip() or ("" if done.returncode == 0 else f"status {done.returncode}")

    def locks(self) -> list[Path]:
        """Git's lock files on disk, other than those in treeguard's own folders."""
        # Unlike `rglob`, this passes over a folder that goes meanwhile, as those of a step's kept files do.
        paths = (Path(folder, name) for folder, _, names in os.walk(self.main / ".git") for name in names)
        found = (path.relative_to(self.main) for path in paths if path.suffix == ".lock")
        return [path for path in found if "treeguard" not in path.parts]

    def events(self, *options: str) -> list[dict[str, Any]]:
        return [json.loads(line) for line in output("treeguard", "log", "--json", *options, cwd=self.main).splitlines()]

    def guard_pids(self) -> dict[str, int]:
        workers = json.loads(output("treeguard", "status", "--json", cwd=self.main))
        return {worker["worker"]: worker["pid"] for worker in workers if worker["pid"]}


def fingerprint(path: Path) -> str:
    if not path.exists():
        return "missing"
    content = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
    return f"{path.stat().st_mode:o} {content}"
