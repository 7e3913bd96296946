//! Random git commands in three workers. Each worker's reference is a repository of its own, with no guard.

use super::{LogTail, Trace, layout_of, seeds};
use crate::support::{Cmd, Fixture, git_is_at_least};
use fastrand::Rng;

const STEPS: usize = 45;

/// These must do just what they do for someone who has the repository alone.
/// `$ME` is the worker and its first branch, `$N` the step, `$K` a small number, and `$AT_MAIN` main's path.
const OWN_WORK: [&str; 24] = [
    "echo $N >>file-$K; git add -A; git commit -qm $N",
    "echo $N >>README.md; git commit -qam $N",
    r#"echo $N >>"$AT_MAIN/README.md""#,
    "echo $N >>docs/guide.md; git stash -q",
    "echo $N >new-$K; git stash -qu",
    "git stash pop -q || { git reset -q --hard; false; }",
    "git stash drop -q",
    "git switch -qc $ME-x/$K",
    "git switch -q $ME-x/$K",
    "git switch -q $ME",
    "git branch -f $ME-x/$K",
    "git branch -qD $ME-x/$K",
    "git branch -M $ME-x/$K $ME-x/0",
    "git merge -qm $N $ME-x/$K || { git merge --abort; false; }",
    "git rebase -q $ME-x/$K || { git rebase --abort; false; }",
    "git reset -q --hard HEAD~",
    "git commit -q --amend -m $N",
    "git tag -fam $N v$K",
    "git tag -d v$K",
    "git notes add -fm $N",
    "git config test.key$K $ME-$N",
    "git config --unset test.key$K",
    "git fetch -q --no-tags origin",
    "git push -qfu origin $ME",
];

/// These must fail, change nothing, and be logged. `$THEM` is another worker.
const TRESPASS: [&str; 8] = [
    "git update-ref refs/heads/main $(git commit-tree -m $N HEAD^{tree})",
    "git update-ref refs/heads/$THEM $(git commit-tree -m $N HEAD^{tree})",
    "git update-ref -d refs/heads/$THEM",
    "git branch -qD release",
    r#"git -C "$MAIN" commit -q --allow-empty -m $N"#,
    r#"git -C "$OTHER" commit -q --allow-empty -m $N"#,
    r#"echo $N >"$OTHER/README.md""#,
    // With nothing to pack it would rightly succeed, so it is given a loose ref.
    "git update-ref refs/heads/$ME-y $(git commit-tree -m $N HEAD^{tree}); git pack-refs --all",
];

/// What the user does in main meanwhile.
const UPKEEP: [&str; 3] = [
    "git pack-refs --all",
    "git gc -q --prune=now",
    r#"git -C "$ORIGIN" update-ref refs/heads/main $(git -C "$ORIGIN" commit-tree -p main -m $N main^{tree})"#,
];

const STATE: &str = r#"git status --porcelain=v2 --branch; git diff; git stash list --format='%H %gs'
    git for-each-ref refs/tags refs/notes refs/heads/$ME refs/heads/$ME-x refs/remotes/origin/$ME refs/remotes/origin/main
    git rev-list --objects --quiet --glob='refs/tags/*' --glob='refs/notes/*' $(git stash list --format=%H) HEAD
    git config --get-regexp '^test\.' | sort"#;

struct Worker {
    f: Fixture,
    name: String,
}

impl Worker {
    /// Commits get the same ID in the worker and in its reference.
    fn prepared(&self, command: Cmd, step: usize) -> Cmd {
        let date = format!("{} +0000", 1_800_000_000 + step);
        let command = command.env("GIT_AUTHOR_DATE", &date).env("GIT_COMMITTER_DATE", &date);
        command.env("ME", &self.name).env("THEM", self.f.other.file_name().unwrap()).env("N", step.to_string())
    }

    fn guarded(&self, script: &str, step: usize) -> Cmd {
        self.prepared(self.f.guard(&[], script), step).env("AT_MAIN", &self.f.main)
    }

    fn alone(&self, script: &str, step: usize) -> Cmd {
        self.prepared(self.f.shell(script), step).dir(self.f.top.join(&self.name)).env("AT_MAIN", ".")
    }

    #[track_caller]
    fn compare(&self) {
        let (guarded, alone) = (self.guarded(STATE, 0).spawn(), self.alone(STATE, 0).spawn());
        assert_eq!(guarded.wait().ok(), alone.wait().ok(), "{} differs from its reference", self.name);
    }
}

fn three_workers(f: &Fixture) -> [Worker; 3] {
    f.in_main(
        r#"git worktree add -q -b w3 "$WT/../w3"
        for name in w1 w2 w3; do
            git init -q -b unborn "$T/$name"; git -C "$T/$name" fetch -q "$MAIN" 'refs/*:refs/*'
            git -C "$T/$name" switch -q $name; git -C "$T/$name" remote add origin "$ORIGIN"
        done"#,
    );
    [("w1", "w2"), ("w2", "w3"), ("w3", "w1")].map(|(name, other)| {
        let mut own = f.clone();
        (own.wt, own.other) = (f.wt.with_file_name(name), f.wt.with_file_name(other));
        own.treeguard(["mount"]).ok();
        Worker { f: own, name: name.into() }
    })
}

#[test]
fn each_workers_git_behaves_as_if_it_were_alone() {
    play("");
}

#[test]
fn with_reftable_each_workers_git_behaves_as_if_it_were_alone() {
    if git_is_at_least(2, 45) {
        play("--ref-format=reftable");
    }
}

fn play(init_options: &str) {
    for seed in seeds(0..2) {
        let (mut rng, mut trace) = (Rng::with_seed(seed), Trace { seed, steps: Vec::new() });
        let f = Fixture::made_with(layout_of(seed), init_options);
        let (workers, mut log) = (three_workers(&f), LogTail::default());
        for step in 0..STEPS {
            let (worker, k) = (rng.choice(&workers).unwrap(), rng.u8(..2).to_string());
            let kind = rng.choice([&OWN_WORK[..]; 6].into_iter().chain([&TRESPASS[..], &UPKEEP]).collect::<Vec<_>>());
            let script = *rng.choice(kind.unwrap()).unwrap();
            trace.steps.push(format!("{} N={step} K={k}: {script}", worker.name));
            if kind == Some(&UPKEEP) {
                worker.prepared(f.shell(script), step).dir(&f.main).ok();
                workers.iter().for_each(Worker::compare);
                continue;
            }
            let outcome = worker.f.contained(worker.guarded(script, step).env("K", &k));
            let escapes = log.new_escapes(&f);
            assert!(escapes.iter().all(|event| event.worker == worker.name), "{escapes:?}");
            if script.contains("pack-refs") && !init_options.is_empty() {
                // In a worktree, git compacts only that worktree's own reftables.
                assert!(outcome.status.success() && escapes.is_empty(), "{outcome}");
            } else if TRESPASS.contains(&script) {
                assert!(!outcome.status.success(), "{outcome}");
                assert!(escapes.iter().any(|event| event.decision == "blocked"), "no event for {outcome}");
            } else {
                let alone = worker.alone(script, step).env("K", &k).run();
                assert_eq!(outcome.status, alone.status, "{outcome}\n{alone}");
                assert_eq!(escapes.len(), usize::from(script.contains("AT_MAIN")), "{escapes:?}");
            }
            worker.compare();
        }
        workers.iter().for_each(Worker::compare);
    }
}
