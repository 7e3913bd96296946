"""The kinds of work that a crash interrupts. As a program, it is the worker inside the guard:

crash_work.py work KIND MAIN ROUND         prints a line when ready, and one for each operation that is done
crash_work.py check KIND MAIN ROUND DONE   checks the outcome, given how many of them were reported
"""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

OPERATIONS = 6


def git(*arguments: str) -> str:
    """Git keeps the standard error stream, so its end tells the driver that no process is left."""
    return subprocess.run(["git", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def require(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(problem)


class Work:
    """Six operations, each with a name of its own. `done` is None for the one that the crash may have cut short."""

    def __init__(self, main: Path, round_number: int) -> None:
        self.main = main
        self.names = [f"r{round_number}-{n}" for n in range(OPERATIONS)]

    def files_for_main(self) -> dict[str, str]:
        return {}

    def begin(self) -> None:
        pass

    def operate(self, name: str) -> None:
        raise NotImplementedError

    def check(self, name: str, done: bool | None) -> None:
        raise NotImplementedError

    def escapes(self, name: str) -> list[Path]:
        """What the log must have once the operation is done."""
        return []


class CopyUp(Work):
    """Appends to a large inherited file, and to one of main's own by main's path."""

    def paths(self, name: str) -> list[str]:
        return [f"node_modules/{name}", f"notes/{name}"]

    def original(self, name: str) -> str:
        return f"{name:>15}\n" * 65536

    def files_for_main(self) -> dict[str, str]:
        return {path: self.original(name) for name in self.names for path in self.paths(name)}

    def operate(self, name: str) -> None:
        for path in self.paths(name):
            with (self.main / path).open("a") as file:
                file.write("more")

    def check(self, name: str, done: bool | None) -> None:
        endings = {True: ["more"], False: [""], None: ["", "more"]}[done]
        for path in self.paths(name):
            found = (self.main / path).read_text()
            require(found in [self.original(name) + ending for ending in endings], f"{path} has {len(found)} bytes")

    def escapes(self, name: str) -> list[Path]:
        return [self.main / "notes" / name]


class Rename(Work):
    """Renames an inherited folder and an inherited file, and saves over one of main's files as editors do."""

    def files_for_main(self) -> dict[str, str]:
        files = {f".env.{name}.d/lib/{n}": name for name in self.names for n in range(8)}
        return files | {path: name for name in self.names for path in (f".env.{name}", f"notes/{name}")}

    def operate(self, name: str) -> None:
        os.rename(f".env.{name}.d", f".env.{name}.d.moved")
        os.rename(f".env.{name}", f".env.{name}.moved")
        draft = self.main / f"notes/{name}.new"
        draft.write_text("saved")
        draft.rename(self.main / "notes" / name)

    def check(self, name: str, done: bool | None) -> None:
        for old in (f".env.{name}.d", f".env.{name}"):
            found = [Path(path) for path in (old, f"{old}.moved") if os.path.lexists(path)]
            require(len(found) == 1, f"{old} has {len(found)} names")
            require(done in (None, found[0].suffix == ".moved"), f"{old} is at {found[0]}")
            files = [found[0] / f"lib/{n}" for n in range(8)] if found[0].is_dir() else found
            require(all(file.read_text() == name for file in files), f"{found[0]} is not whole")
        saved = (self.main / "notes" / name).read_text()
        require(saved in (name, "saved") and done in (None, saved == "saved"), f"notes/{name} has {saved!r}")

    def escapes(self, name: str) -> list[Path]:
        return [self.main / f"notes/{name}.new"]


class Commit(Work):
    def operate(self, name: str) -> None:
        Path("work").write_text(name)
        git("commit", "-qam", name)

    def check(self, name: str, done: bool | None) -> None:
        commit = git("log", "--format=%H", f"--grep=^{name}$").strip()
        require(done in (None, bool(commit)), f"commit {name} is {commit or 'missing'}")
        require(not commit or git("show", f"{commit}:work") == name, f"commit {name} has other content")


class Stash(Work):
    def operate(self, name: str) -> None:
        Path("work").write_text(name)
        git("stash", "push", "-qm", name)

    def check(self, name: str, done: bool | None) -> None:
        entries = [
            line.split()[0] for line in git("stash", "list", "--format=%H %s").splitlines() if line.endswith(name)
        ]
        require(done in (None, bool(entries)), f"stash {name} has {len(entries)} entries")
        require(not entries or git("show", f"{entries[0]}:work") == name, f"stash {name} has other content")


class PackedRefs(Work):
    """Deletes a branch of its own that has been packed, and makes another."""

    def begin(self) -> None:
        for name in self.names:
            git("branch", f"old/{name}")

    def operate(self, name: str) -> None:
        git("branch", "-qD", f"old/{name}")
        git("branch", f"new/{name}")

    def check(self, name: str, done: bool | None) -> None:
        found = git("branch", "--list", "--format=%(refname:short)", f"*/{name}").split()
        expected = {True: [[f"new/{name}"]], False: [[f"old/{name}"]], None: [[f"old/{name}"], [], [f"new/{name}"]]}
        require(found in expected[done], f"the branches of {name} are {found}")
        if found:
            # They must still be the worker's own.
            git("branch", "-qD", *found)


KINDS = {"copy-up": CopyUp, "rename": Rename, "commit": Commit, "stash": Stash, "packed-refs": PackedRefs}


def main(mode: str, kind: str, main_checkout: str, round_number: str, reported: str = "0") -> None:
    work = KINDS[kind](Path(main_checkout), int(round_number))
    if mode == "work":
        work.begin()
        os.write(1, b"ready\n")
        sys.stdin.readline()
        for name in work.names:
            work.operate(name)
            os.write(1, b"done\n")
        sys.stdin.read()
        return
    for n, name in enumerate(work.names):
        work.check(name, None if n == int(reported) else n < int(reported))
    leftovers = [path for top in (".", "notes", "node_modules") for path in Path(top).glob(".treeguard-*")]
    require(not leftovers, f"temporary files show: {leftovers}")
    Path("work").write_text(f"after {round_number}")
    git("commit", "-qam", f"After round {round_number}")
    git("stash", "clear")


if __name__ == "__main__":
    main(*sys.argv[1:])
