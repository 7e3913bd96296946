"""Runs the outside suites, which lie in folders beside this file, in each place, and compares the results."""

from __future__ import annotations

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from world import World, differences

INSTALLED = Path(__file__).parent
PATIENCE = 900
PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
Results = dict[str, str]

# Tests that are known not to pass in a place, with the reason. docs/contributing.md lists the same.
EVERYWHERE = ["worktree", "main's path", "inherited"]
EXCEPTIONS = {
    "link::link_count_max": (EVERYWHERE, "the C library knows no limit of hard links for a FUSE filesystem"),
    "test.test_os.ChownFileTests.test_chown_without_permission": (
        EVERYWHERE,
        "in a user namespace, chown to another user fails with EINVAL, not EPERM",
    ),
}

PJDFSTEST_SETTINGS = """
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}
[settings]
naptime = 0.02
[dummy_auth]
entries = [["nobody", "nogroup"], ["daemon", "daemon"]]
"""
FSX_OPERATIONS = [
    "close_open",
    "invalidate",
    "mapread",
    "mapwrite",
    "read",
    "write",
    "truncate",
    "fsync",
    "fdatasync",
    "posix_fallocate",
    "punch_hole",
    "sendfile",
    "posix_fadvise",
    "copy_file_range",
]
CPYTHON_MODULES = ["test_os", "test_shutil", "test_posix", "test_mmap", "test_fcntl"]
GIT_SCRIPTS = [
    "gitfile",
    "racy-git",
    "update-ref",
    "update-ref-errors",
    "reflog",
    "checkout-cache-mkdir",
    "checkout-symlink",
    "worktree-add",
    "worktree-prune",
    "worktree-move",
    "pack-refs",
    "rm",
    "add",
    "stash",
    "stash-include-untracked",
    "mv",
    "clean",
]


@dataclass
class Place:
    name: str
    folder: Path
    # The worktree whose guard a command runs under.
    worktree: Path | None
    # A folder on the plain disk, for settings and reports.
    desk: Path
    quick: bool

    def run(self, *command: str | Path, cwd: Path | None = None, **variables: str | Path) -> tuple[int, str]:
        guard: list[str | Path] = ["treeguard", "run", "--quiet", "-C", self.worktree, "--"] if self.worktree else []
        settings = [f"{name}={value}" for name, value in {"NO_COLOR": "1", "RUST_BACKTRACE": "0", **variables}.items()]
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                [*guard, "env", f"--chdir={cwd or self.folder}", *settings, *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
            log.seek(0)
            text = log.read()
        with (self.desk / "output").open("a") as kept:
            kept.write(text)
        return process.returncode, text


def pjdfstest(place: Place) -> Results:
    settings = place.desk / "pjdfstest.toml"
    settings.write_text(PJDFSTEST_SETTINGS)
    # By a short name, since a socket's path may have only 107 bytes.
    _, text = place.run(INSTALLED / "pjdfstest/bin/pjdfstest", "-c", settings, "-p", "/proc/self/cwd")
    words = {"ok": PASSED, "FAILED": FAILED, "skipped": SKIPPED}
    return {name: words[word] for name, word in re.findall(r"^(\S+::\S+) +(ok|FAILED|skipped)$", text, re.MULTILINE)}


def fsx(place: Place) -> Results:
    settings = place.desk / "fsx.toml"
    settings.write_text("[weights]\n" + "".join(f"{operation} = 1\n" for operation in FSX_OPERATIONS))
    # The file is main's to begin with, so the first seed copies it up.
    command: list[str | Path] = [INSTALLED / "fsx/bin/fsx", "-f", settings, "-P", place.desk, "file"]
    command += ["-N", "1000" if place.quick else "5000"]
    seeds = ["1"] if place.quick else ["1", "2"]
    return {f"seed {seed}": FAILED if place.run(*command, "-S", seed)[0] else PASSED for seed in seeds}


def cpython(place: Place) -> Results:
    results = {}
    for module in CPYTHON_MODULES:
        report = place.desk / f"{module}.xml"
        command: list[str | Path] = [
            sys.executable,
            "-B",
            "-m",
            "test",
            "--tempdir",
            place.folder,
            "--junit-xml",
            report,
        ]
        place.run(*command, "-v", module, PYTHONPATH=INSTALLED / "cpython", TMPDIR=place.folder)
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
            tags = {child.tag for child in case}
            outcome = FAILED if tags & {"error", "failure"} else SKIPPED if "skipped" in tags else PASSED
            results[case.get("name", module)] = outcome
    return results


def git(place: Place) -> Results:
    with ThreadPoolExecutor(4) as pool:
        each = pool.map(lambda name: git_script(place, name), GIT_SCRIPTS[:2] if place.quick else GIT_SCRIPTS)
        return {test: outcome for results in each for test, outcome in results.items()}


def git_script(place: Place, name: str) -> Results:
    results, tests = {}, INSTALLED / "git/t"
    scripts = sorted(tests.glob(f"t????-{name}.sh")) or sorted(tests.glob(f"t????-reffiles-{name}.sh"))
    if not scripts:
        raise RuntimeError(f"this version of git has no test script named {name}")
    _, text = place.run("sh", scripts[0].name, f"--root={place.folder}", cwd=tests, TEST_OUTPUT_DIRECTORY=place.desk)
    for verdict, number, title in re.findall(r"^(ok|not ok) (\d+) (.*)", text, re.MULTILINE):
        left_out = "# skip" in title or "# TODO" in title
        results[f"{scripts[0].stem} {number}"] = SKIPPED if left_out else PASSED if verdict == "ok" else FAILED
    return results


SUITES: dict[str, tuple[Callable[[Place], Results], list[str]]] = {
    "pjdfstest": (pjdfstest, EVERYWHERE),
    "fsx": (fsx, EVERYWHERE),
    "cpython": (cpython, ["worktree"]),
    "git": (git, ["worktree"]),
}


def compare(suite: str, root: Path, quick: bool) -> bool:
    # Removing a file by main's path is blocked unless git ignores it, so the suites get an ignored folder there.
    files = {".gitignore": "node_modules\nignored\n", "node_modules/file": "main\n", "ignored/file": "main\n"}
    world = World(root, files | {"tracked/file": "main\n"})
    worktree, before = world.add_worktree("worker", nested=False), world.state_of_main()
    folders = {
        "plain disk": root / "plain",
        "worktree": worktree / "tracked",
        "main's path": world.main / "ignored",
        "inherited": worktree / "node_modules",
    }
    folders["plain disk"].mkdir()
    run_suite, names = SUITES[suite]
    places = [
        Place(name, folders[name], None if name == "plain disk" else worktree, Path(tempfile.mkdtemp(dir=root)), quick)
        for name in ["plain disk", *names]
    ]
    with ThreadPoolExecutor(len(places)) as pool:
        all_results = list(pool.map(run_suite, places))
    plain, equal = all_results[0], True
    for place, results in zip(places, all_results):
        counts = ", ".join(f"{list(results.values()).count(word)} {word}" for word in (PASSED, FAILED, SKIPPED))
        print(f"{suite:10}{place.name:12} {counts}", flush=True)
        text = (place.desk / "output").read_text()
        if PASSED not in results.values():
            print(f"    nothing passed; the output ends:\n{text[-2000:]}")
            return False
        for test in (test for test in plain if plain[test] == PASSED != results.get(test)):
            where, reason = EXCEPTIONS.get(test, ([], ""))
            known = place.name in where
            print(f"    {'known' if known else 'DIFFERS'}: {test} {results.get(test, 'did not run')}")
            print(f"        {reason if known else excerpt(text, test)}")
            equal &= known
    for name in differences(before, world.state_of_main()):
        print(f"    LEAK: {name} changed in main")
        equal = False
    return equal


def excerpt(text: str, test: str) -> str:
    """What the suite's output says where it last names the test."""
    start = text.rfind(test)
    return "\n        ".join(text[start:].splitlines()[:8]) if start >= 0 else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("folder", type=Path)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    options = parser.parse_args()
    unequal = [suite for suite in options.suites if not compare(suite, options.folder / suite, options.quick)]
    print(f"Not as on the plain disk: {', '.join(unequal)}." if unequal else "No difference but the known ones.")
    return int(bool(unequal))


if __name__ == "__main__":
    sys.exit(main())
