"""What an agent meets under a plain `run`: its first commands, and a whole session."""

import time
from collections import defaultdict
from collections.abc import Sequence

from arms import GUARDS, Arm, rotated, run
from work import SEARCH, STATUS, Samples

FIRST_STATUS, SECOND_RUN = "the first git status", "git status in a second run"
FIRST_SEARCH, AFTER_SEARCH = "the first rg", "git status after it"
SESSION = "a whole session"
TARGETS = {SESSION: 1.0, "its committing": 1.15, FIRST_SEARCH: 1.1}
CHARTED = [SESSION, FIRST_STATUS, FIRST_SEARCH]

# Each is a module of `django.utils`, with its tests in `utils_tests`.
MODULES = [
    "crypto", "datastructures", "dateformat", "dateparse", "decorators", "duration", "encoding", "feedgenerator",
    "functional", "hashable", "html", "http", "inspect", "ipv6", "lorem_ipsum", "numberformat", "termcolors", "text",
    "timesince", "tree",
]
ROUND = {
    "searching": "rg -n 'utils.{0}|import {0}' .; rg -l 'def |class ' --glob '*{0}*' .",
    "reading": "ls django/utils; cat django/utils/{0}.py; sed -n 1,200p tests/utils_tests/test_{0}.py",
    "editing": "sed -i '$a # edited' django/utils/{0}.py; echo '# edited' >>tests/utils_tests/test_{0}.py",
    "testing": "PYTHONPATH=$PWD .venv/bin/python tests/runtests.py -v0 --parallel 1 utils_tests.test_{0} 2>&1",
    "committing": "git status --short; git diff; git add -A; git commit -qm 'Edit {0}'",
}


def first_commands(arms: Sequence[Arm], rounds: int) -> dict[str, Samples]:
    found: dict[str, Samples] = defaultdict(lambda: defaultdict(list))
    for turn in range(rounds):
        for arm in rotated(arms, turn):
            # Only FUSE is to be cold, and not the disk's own cache.
            run(arm.worktree, "sh", "-c", SEARCH)
            arm.start()
            found[FIRST_STATUS][arm.name].append(arm.time(STATUS))
            found[FIRST_SEARCH][arm.name].append(arm.time(SEARCH))
            found[AFTER_SEARCH][arm.name].append(arm.time(STATUS))
            arm.leave()
            found[SECOND_RUN][arm.name].append(arm.time(STATUS))
    return found


def sessions(arms: Sequence[Arm], count: int, length: int) -> dict[str, Samples]:
    """The arms take turns after each round, so that they share the machine's good and bad moments."""
    found: dict[str, Samples] = defaultdict(lambda: defaultdict(list))
    for session in range(count):
        spent: dict[tuple[str, str], float] = defaultdict(float)
        for turn, module in enumerate(MODULES[:length]):
            for arm in rotated(arms, session + turn):
                if turn == 0:
                    arm.start()
                for part, script in ROUND.items():
                    seconds = arm.time(script.format(module))
                    spent[SESSION, arm.name] += seconds
                    spent[f"its {part}", arm.name] += seconds
                if arm.name in GUARDS:  # it seals the last step, for which the next arm must not pay
                    time.sleep(0.15)
        for (part, name), seconds in spent.items():
            found[part][name].append(seconds)
        for arm in arms:  # as in a new worktree, nothing is compiled yet
            arm.time("git clean -qfdx django tests")
    return found
