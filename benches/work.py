"""The work that is timed, and its targets."""

from collections.abc import Sequence
from dataclasses import dataclass

from arms import NAMES, Arm, rotated

Samples = dict[str, list[float]]


@dataclass(frozen=True)
class Work:
    name: str
    script: str
    target: float | None
    """The most that treeguard may take, as a ratio to the floor."""
    before: str = ":"
    after: str = ":"
    repeats: int = 1
    """It is run this often in a round, and its least time counts. The first run warms the caches."""
    arms: Sequence[str] = tuple(NAMES)


# With `sync`, nobody pays for what another left to be written.
EMPTY = "rm -rf scratch; mkdir scratch; sync"
UNPACK = 'tar -xf "$ARCHIVE" -C scratch'
EDIT = "for file in $(ls kernel/*.c | head -100); do date +%N >>$file; done"
IMPORT = ".venv/bin/python -c 'import sympy'"
TEST = "cd click; PYTHONPATH=src ../.venv/bin/python -m pytest -q -p no:cacheprovider -k 'not pager and not edit'"

STATUS, SEARCH = "git status --short", "rg -c spin_lock_irqsave ."
NPM = 'cd scratch; npm ci --silent --offline --no-audit --no-fund --no-update-notifier --cache "$PACKAGES/npm"'
UV = 'cd scratch; uv sync --quiet --offline --frozen --python /usr/bin/python3 --cache-dir "$PACKAGES/uv"'
PROJECT = f'{EMPTY}; cp "$PACKAGES"/project/* scratch'
CLEAR = "rm -rf scratch"

ALL = [
    Work("warm git status", STATUS, None, repeats=7),
    Work("warm rg", SEARCH, 1.1, repeats=2),
    Work("cargo build", "cd program; cargo build -q --offline", None, before="rm -rf program/target"),
    Work("test suite", TEST, None, repeats=2),
    Work("import sympy", IMPORT, None, repeats=4),
    Work("import by main's path", f'"$MAIN"/{IMPORT}', None, repeats=4, arms=("plain", "treeguard")),
    Work("require eslint", """node -e 'require("eslint")'""", None, repeats=4),
    Work("git add and commit", "git add -A; git commit -qm edit", 1.15, before=EDIT, repeats=2),
    Work("npm ci", NPM, 1.1, before=PROJECT, after=CLEAR),
    Work("uv sync", UV, 1.1, before=PROJECT, after=CLEAR),
    Work("unpack 10,000 files", UNPACK, 1.1, before=EMPTY, after=CLEAR),
    Work("rm -rf of them", CLEAR, 1.25, before=f"{EMPTY}; {UNPACK}"),
    Work("write 512 MiB", "dd if=/dev/zero of=scratch/big bs=128K count=4096 status=none", None, EMPTY, CLEAR),
]


def once(work: Work, arm: Arm) -> float:
    arm.time(work.before)
    seconds = arm.time(work.script)
    arm.time(work.after)
    return seconds


def measure(work: Work, arms: Sequence[Arm], rounds: int) -> Samples:
    arms = [arm for arm in arms if arm.name in work.arms]
    samples: Samples = {arm.name: [] for arm in arms}
    for turn in range(rounds):
        for arm in rotated(arms, turn):
            samples[arm.name].append(min(once(work, arm) for _ in range(work.repeats)))
    return samples
