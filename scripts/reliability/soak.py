"""Workers build, commit, stash, fetch, stray and wipe their work, with the guard and without it.

In each round all the workers of a fleet start a step at the same moment, so they contend even at a slow pace.
Meanwhile the origin moves on, the main checkout fetches and collects garbage, and a further worker comes and goes.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median

from world import PATIENCE, World, differences, output, run

STEPS = Path(__file__).with_name("soak-steps.sh")
KINDS = ["build", "commit", "commit", "stash", "fetch", "push", "branch", "stray", "stray", "settings", "wipe", "churn"]
FILES = {
    ".gitignore": ".worktrees\n.env\nnode_modules\nbuild\n",
    ".env": "main\n",
    "node_modules/dep/index.js": "main\n",
    "README": "main\n",
    "draft": "main\n",
    "notes/.keep": "",
    "work/.keep": "",
    "src/main.c": "int puts(const char *);\nextern const char *token;\nint main(void) { return puts(token) < 0; }\n",
    "src/token.c": 'const char *token = "main";\n',
    "Makefile": "build/app: build/main.o build/token.o\n\t$(CC) -o $@ $^\n"
    "build/%.o: src/%.c\n\tmkdir -p build\n\t$(CC) -c -o $@ $<\n",
}
# Branches, and the remote refs of a worker's own, are real. So these two races of git's are as they are without the
# guard: a branch is deleted while git lists it, and main fetches a branch just as its worker pushes it.
GITS_OWN = "races over real refs"
GITS_OWN_SIGNS = r"bad object refs/heads/side-|cannot lock ref 'refs/remotes/origin/w\d+': (is at|reference already)"
FAULTS = [
    "changes to main",
    "files in another worktree",
    "steps that met another's work",
    "git lock failures",
    GITS_OWN,
    "other failed steps",
    "deadlocks",
    "lost writes",
    "escapes not in the log",
    "misattributed events",
    "damage to the repository",
    "guards that grew or ended",
]
ROUNDS_PER_GC = 10
# A guard is flat if its last quarter exceeds its second by no more than this.
# It keeps a descriptor for each of the last 32 to 64 processes that wrote, so those are counted apart.
SLACK = {
    "memory (KiB)": 2048,
    "descriptors of processes": 64,
    # Their number follows the height of the shared stack, which git's compaction keeps changing.
    "descriptors of reftables": 32,
    "other descriptors": 4,
    "threads": 2,
}


class Fleet:
    def __init__(self, root: Path, guarded: bool, size: int) -> None:
        self.name, self.guarded = root.name, guarded
        self.world = World(root, FILES)
        self.worktrees = {f"w{n:02}": self.world.add_worktree(f"w{n:02}", nested=n % 2 == 0) for n in range(size)}
        self.before = self.world.state_of_main()
        self.faults: dict[str, list[str]] = {kind: [] for kind in FAULTS}
        self.steps: Counter[str] = Counter()
        self.commits: dict[str, list[str]] = {worker: [] for worker in self.worktrees}
        self.strays: list[tuple[str, str, int]] = []
        self.events = 0
        self.news = self.world.git("rev-parse", "HEAD").strip()
        # Stand-ins for the agents, so that each guard lasts the whole soak.
        self.agents = [self.start_agent(path) for path in self.worktrees.values() if guarded]
        self.pids = self.world.guard_pids() if guarded else {}
        self.samples: dict[str, list[dict[str, int]]] = {worker: [] for worker in self.pids}

    @staticmethod
    def start_agent(worktree: Path) -> subprocess.Popen[bytes]:
        command = ["treeguard", "run", "--quiet", "--", "sh", "-c", "echo; exec cat"]
        agent = subprocess.Popen(command, cwd=worktree, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if not (agent.stdout and agent.stdout.readline()):
            raise RuntimeError(f"the guard of {worktree} did not start")
        return agent

    def neighbour(self, worker: str) -> Path:
        names = list(self.worktrees)
        return self.worktrees[names[names.index(worker) - 1]]

    def fault(self, kind: str, detail: str) -> None:
        self.faults[kind].append(detail)
        if self.guarded:
            print(f"{kind}: {detail}", file=sys.stderr)

    def failure(self, what: str, status: int, errors: str) -> None:
        about_lock = re.search(r"\.lock|(cannot|could not|unable to) lock", errors, re.IGNORECASE)
        kind = "git lock failures" if about_lock else "other failed steps"
        kind = GITS_OWN if re.search(GITS_OWN_SIGNS, errors) else kind
        self.fault("steps that met another's work" if status == 3 else kind, f"{what}: {errors.strip()}")

    def step(self, worker: str, kind: str, number: int) -> None:
        token = f"{worker}-{number}"
        wrapper = ["treeguard", "run", "--quiet", "--"] if self.guarded else []
        places = {"ME": worker, "MAIN": str(self.world.main), "NEIGHBOUR": str(self.neighbour(worker))}
        process = subprocess.Popen(
            [*wrapper, "bash", str(STEPS), kind, token],
            cwd=self.worktrees[worker],
            env={**os.environ, **places, "NEWS": self.news},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        try:
            errors = process.communicate(timeout=PATIENCE)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return self.fault("deadlocks", f"{kind} {token}")
        if process.returncode != 0:
            self.failure(f"{kind} {token}", process.returncode, errors)
        elif kind == "commit":
            self.commits[worker].append(token)
        elif kind == "stray":
            self.strays.append((worker, token, process.pid))
        elif kind == "wipe":
            self.take_back(worker, token)

    def take_back(self, worker: str, token: str) -> None:
        worktree = self.worktrees[worker]
        done = run(*(["treeguard", "undo"] if self.guarded else ["git", "checkout", "-q", "src"]), cwd=worktree)
        if done.returncode != 0:
            self.failure(f"undo {token}", done.returncode, done.stderr)
        elif not (worktree / "src/main.c").exists():
            self.fault("lost writes", f"undo {token}")

    def pass_by(self) -> None:
        """A worker is made, removed, brought back and removed again, which each guard must follow."""
        for words in ("new passing -- true", "remove passing", "undo passing", "remove passing"):
            done = run("treeguard", *words.split(), cwd=self.world.main)
            if done.returncode != 0:
                self.failure(words, done.returncode, done.stderr)

    def tend_main(self) -> None:
        # Git waits 100 ms for a branch's lock, and on a busy machine its holder may not run again that soon.
        for command in ("fetch", "gc"):
            done = run("git", "-c", "core.filesRefLockTimeout=5000", command, "-q", cwd=self.world.main)
            if done.returncode != 0:
                self.failure(f"{command} in main", done.returncode, done.stderr)

    def round(self, number: int, kinds: list[str]) -> None:
        origin = self.world.origin
        self.news = output("git", "commit-tree", "-p", self.news, "-m", "News", "main^{tree}", cwd=origin).strip()
        output("git", "update-ref", "refs/heads/news", self.news, cwd=origin)
        with ThreadPoolExecutor(len(kinds) + 1) as pool:
            jobs = [pool.submit(self.step, worker, kind, number) for worker, kind in zip(self.worktrees, kinds)]
            jobs += [pool.submit(self.tend_main)] if number % ROUNDS_PER_GC == 0 else []
        for job in jobs:
            job.result()
        if self.guarded and number % ROUNDS_PER_GC == 0:
            self.pass_by()
        self.steps.update(kinds)

    def watch(self) -> None:
        """Looks at main and at the guards, between rounds."""
        now = self.world.state_of_main()
        for name in differences(self.before, now):
            self.fault("changes to main", name)
        self.before = now
        for worker, pid in list(self.pids.items()):
            try:
                self.samples[worker].append(usage_of(pid))
            except (OSError, KeyError):
                self.fault("guards that grew or ended", f"{worker}'s ended")
                del self.pids[worker]

    def finish(self) -> None:
        for agent in self.agents:
            agent.communicate(timeout=PATIENCE)
        for worker, worktree in self.worktrees.items():
            for note in (worktree / "notes").glob("w*"):
                if not note.name.startswith(worker):
                    self.fault("files in another worktree", str(note))
            subjects = self.world.git("log", "--format=%s", worker).split()
            for token in set(self.commits[worker]) - set(subjects):
                self.fault("lost writes", f"commit {token}")
        for damage in filter(None, [self.world.fsck(), *map(str, self.world.locks())]):
            self.fault("damage to the repository", damage)
        if self.guarded:
            self.check_strays()
            self.check_growth()

    def check_strays(self) -> None:
        events = self.world.events()
        self.events = len(events)
        logged = {(event["worker"], event["pid"], event["decision"], event["path"]) for event in events}
        for worker, token, pid in self.strays:
            worktree, main = self.worktrees[worker], self.world.main
            note, readme = worktree / "notes" / token, (worktree / "README").read_text().split()
            if not note.exists() or note.read_text() != f"{token}\n" or token not in readme:
                self.fault("lost writes", f"stray {token}")
            for decision, path in [
                ("redirected", main / "notes" / token),
                ("redirected", main / "README"),
                ("blocked", self.neighbour(worker) / "notes" / token),
            ]:
                if (worker, pid, decision, str(path)) not in logged:
                    self.fault("escapes not in the log", f"{token}: {path}")
        for event in events:
            # A name with a token in it, and a place where a write landed, each tell whose write it was.
            owners = re.findall(r"/notes/(w\d+)-", event["path"]) + re.findall(r"/(w\d+)/", event.get("target", ""))
            if any(owner != event["worker"] for owner in owners):
                self.fault("misattributed events", json.dumps(event))

    def quarters(self, worker: str, measure: str) -> tuple[float, float]:
        """The medians of the second quarter, when the caches are warm, and of the last."""
        values = [sample[measure] for sample in self.samples[worker]]
        size = max(len(values) // 4, 1)
        return median(values[size : 2 * size] or values), median(values[-size:])

    def check_growth(self) -> None:
        for worker in self.pids:
            for measure, slack in SLACK.items():
                early, late = self.quarters(worker, measure)
                if late > early + slack:
                    self.fault("guards that grew or ended", f"{worker}'s {measure} went from {early} to {late}")


def usage_of(pid: int) -> dict[str, int]:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    held = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            held.append(os.readlink(link))
    of_processes = sum(bool(re.match(r"/proc/\d+/comm", target)) for target in held)
    of_tables = sum(bool(re.search(r"\.ref( \(deleted\))?$", target)) for target in held)
    return {
        "memory (KiB)": int(status["RssAnon"].split()[0]),
        "descriptors of processes": of_processes,
        "descriptors of reftables": of_tables,
        "other descriptors": len(held) - of_processes - of_tables,
        "threads": int(status["Threads"]),
    }


def report(guarded: Fleet, plain: Fleet) -> None:
    print(f"\n{'':32}{'guarded':>10}{'unguarded':>10}")
    print(f"{'steps':32}{guarded.steps.total():10}{plain.steps.total():10}")
    for kind in FAULTS:
        needs_guard = kind in ("escapes not in the log", "misattributed events", "guards that grew or ended")
        print(f"{kind:32}{len(guarded.faults[kind]):10}{'-' if needs_guard else len(plain.faults[kind]):>10}")
    print(f"\nSteps in each fleet: {', '.join(f'{count} {kind}' for kind, count in sorted(guarded.steps.items()))}")
    print(f"Events in the log: {guarded.events}, of which {3 * len(guarded.strays)} were looked for by pid and path")
    for measure in SLACK if guarded.pids else []:
        early, late = zip(*(guarded.quarters(worker, measure) for worker in guarded.pids))
        print(f"Largest guard, {measure}: {max(early):.0f} in the second quarter, {max(late):.0f} in the last")
    for kind, details in plain.faults.items():
        if details:
            print(f"Unguarded, the first of the {kind}: {details[0].splitlines()[0]}")


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/soak", description=__doc__, epilog="Example: scripts/soak --minutes 1"
    )
    parser.add_argument("--minutes", type=float, default=20, help="how long to go on (default: 20)")
    parser.add_argument("--workers", type=int, default=16, help="workers in each fleet (default: 16)")
    parser.add_argument("--pause", type=float, default=0, help="seconds of rest after each round (default: 0)")
    parser.add_argument("--seed", type=int, default=1, help="decides the steps (default: 1)")
    options = parser.parse_args()
    if options.workers < 2 or options.minutes <= 0 or options.pause < 0:
        parser.error("it takes 2 workers or more, a positive length and a pause that is not negative")

    fleets = [Fleet(Path.cwd() / name, name == "guarded", options.workers) for name in ("guarded", "unguarded")]
    chance, start, rounds = random.Random(options.seed), time.monotonic(), 0
    while time.monotonic() - start < options.minutes * 60 and not fleets[0].faults["deadlocks"]:
        rounds += 1
        # In every third round all do the same, which is when they want the same locks.
        kinds = (
            [chance.choice(KINDS)] * options.workers if rounds % 3 == 0 else chance.choices(KINDS, k=options.workers)
        )
        for fleet in fleets:
            fleet.round(rounds, kinds)
        time.sleep(options.pause)
        for fleet in fleets:
            fleet.watch()
    minutes = (time.monotonic() - start) / 60
    for fleet in fleets:
        fleet.finish()
    print(
        f"{options.workers} workers in each fleet, {rounds} rounds in {minutes:.1f} minutes, pause {options.pause:g} s"
    )
    report(*fleets)
    return int(any(details for kind, details in fleets[0].faults.items() if kind != GITS_OWN))


if __name__ == "__main__":
    sys.exit(main())
