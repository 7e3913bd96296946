//! The one way into main. The result is made aside, and the base moves only once nothing can refuse it.

use super::bases::Standing;
use super::commit::Commit;
use super::commit_hooks::{self, Proposal};
use super::git::{self, Author, Checkout, Combined, Draft, commit_of};
use super::locks::Lock;
use super::record::{Landed, Record};
use super::{Fleet, Worker, describe, hooks, sync};
use crate::error::{Error, Result};
use crate::fleet::bases;
use crate::fleet::diff::Differ;
use crate::fleet::hooks::{RunHooks, Venue};
use crate::fleet::locks;
use crate::guard::{Control, HistoryClient};
use crate::history::{Area, Key};
use crate::inherit::outdated;
use crate::interrupt;
use crate::policy::settings::{Hook, Moment};
use crate::repo::{ObjectId, RefName, Worktree};
use crate::view::private;
use crate::words::{quoted, suggest};
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct MergeOptions<'a> {
    /// Instead of the worker's base.
    pub into: Option<&'a str>,
    pub squash: bool,
    pub message: Option<&'a str>,
    pub uncommitted: Uncommitted,
    pub hooks: RunHooks,
}

/// What becomes of files that the worker has not committed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Uncommitted {
    /// Its commits may not work without them.
    #[default]
    Refuse,
    Commit,
    Leave,
}

#[derive(Debug, Serialize)]
pub struct Merged {
    pub worker: String,
    pub into: String,
    pub result: MergeResult,
    /// How many of the worker's commits went in.
    pub commits: usize,
    /// Where the branch now stands.
    pub head: ObjectId,
    pub post_merge_failed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MergeResult {
    UpToDate,
    FastForward,
    MergeCommit,
    Squashed,
}

pub fn merge(fleet: &Fleet, worker: &Worker, options: &MergeOptions) -> Result<Merged> {
    if std::env::var(hooks::VARIABLE).is_ok_and(|hook| hook == Moment::PostMerge.name()) {
        return Err(Error::new("a post_merge hook cannot merge: it would wait for its own merge to end"));
    }
    if options.message.is_some_and(|message| message.trim().is_empty()) {
        return Err(Error::new("the commit message is empty").hint("write one, or leave the option out"));
    }
    let before = hooks::find(fleet, Moment::PreMerge, options.hooks)?;
    let after = hooks::find(fleet, Moment::PostMerge, options.hooks)?;
    let _no_other_merge = locks::acquire(fleet, Lock::Merges)?;
    let locked = locks::acquire(fleet, Lock::Worker(worker))?;
    let checkout = worker.checkout()?;
    checkout.must_be_settled()?;
    let base = bases::standing(fleet, worker, options.into)?.base;
    target(fleet, worker, &base)?;
    fleet.must_own_its_branch(worker)?;
    Differ::new(fleet).mention_left_out(worker)?;
    settle_uncommitted(fleet, worker, &checkout, options)?;
    let mut merged = loop {
        match attempt(fleet, worker, &checkout, options, before.as_ref())? {
            Some(merged) => break merged,
            None => fleet.user().note(&format!("{base} has moved meanwhile; merging again")),
        }
    };
    mention_private(fleet, worker);
    drop(locked);
    if let Some(hook) = after.filter(|_| merged.result != MergeResult::UpToDate) {
        let dir = fleet.checkout_of(&base)?.map_or(fleet.repo().home().to_owned(), |checkout| checkout.path);
        merged.post_merge_failed = !hooks::run(fleet, &hook, worker, &base, Venue::Unguarded(&dir)).unwrap_or(false);
        if merged.post_merge_failed {
            fleet.user().warn("the post_merge hook failed; the merge itself stands");
        }
    }
    for warning in outdated::warnings(fleet.repo()) {
        fleet.user().warn(&warning);
    }
    Ok(merged)
}

/// The checkout whose files must follow the branch, if it is checked out.
fn target(fleet: &Fleet, worker: &Worker, base: &str) -> Result<Option<Checkout>> {
    let Some(target) = fleet.checkout_of(base)? else { return Ok(None) };
    if target.path == worker.worktree.path {
        return Err(
            Error::refusal(format!("{} is on {base} itself", worker.name)).hint("name another branch with --into")
        );
    }
    if target.git_dir != fleet.repo().common {
        let owner = Worker::of(Worktree { path: target.path.clone(), admin: target.git_dir.clone() });
        owner.checkout()?;
        if owner.is_running()? {
            return Err(Error::refusal(format!("{base} is the branch of {}, which is running", owner.name))
                .hint("wait for it to end, or name another branch with --into"));
        }
    } else if fleet.repo().main.is_none() {
        return Err(Error::new("cannot find the main checkout").hint("run this command there"));
    }
    target.must_be_settled()?;
    Ok(Some(target))
}

fn settle_uncommitted(fleet: &Fleet, worker: &Worker, checkout: &Checkout, options: &MergeOptions) -> Result<()> {
    let paths = checkout.uncommitted()?;
    if paths.is_empty() || options.uncommitted == Uncommitted::Leave {
        return Ok(());
    }
    if options.uncommitted == Uncommitted::Refuse {
        return Err(Error::refusal(format!("{} has uncommitted files:{}", worker.name, describe::listed(&paths)))
            .hint("add --commit to commit them first, or --only-commits to merge without them"));
    }
    if worker.is_running()? {
        fleet.user().warn(&format!("{} is still running, so some of its files may be half written", worker.name));
    }
    let message = options.message.map_or_else(|| format!("Work of {}", worker.name), String::from);
    let shown = Draft::of(checkout)?.whole_tree()?;
    let inherited = crate::inherit::Record::read(&worker.worktree)?.unignored(fleet.repo(), &worker.worktree)?;
    let mut commit = Commit::start(worker, &message, &inherited, options.hooks, fleet.user().sink()?)?;
    let surprises = if commit.has_staged() { checkout.unstage_all_but(&shown)? } else { Vec::new() };
    if !surprises.is_empty() {
        let listed = describe::listed(&surprises);
        return Err(Error::refusal(format!(
            "git inside {} staged other changes than `diff` shows:{listed}",
            worker.name
        ))
        .hint("look at them with `git diff --cached` in its worktree, and commit them yourself"));
    }
    if commit.finish()? {
        return Ok(());
    }
    Err(Error::refusal(format!("cannot commit the files of {}", worker.name)).hint(format!(
        "if a hook of git's has refused, try another message with -m; or commit them yourself, where `{}` takes you",
        suggest("treeguard attach").worker(&worker.name)
    )))
}

/// `None` if the base moved while the hook ran.
fn attempt(
    fleet: &Fleet, worker: &Worker, from: &Checkout, options: &MergeOptions, hook: Option<&Hook>,
) -> Result<Option<Merged>> {
    let standing = bases::standing(fleet, worker, options.into)?;
    let base = &standing.base;
    let old = &standing.base_tip;
    let head = bases::shared_head(fleet, worker, &standing)?;
    let (result, new) = outcome(fleet, worker, from, &standing, head, options)?;
    if result != MergeResult::UpToDate {
        if let Some(hook) = hook {
            target(fleet, worker, base)?.map(|target| target.must_have_room(old, &new)).transpose()?;
            try_out(fleet, hook, worker, from, &standing, head, &new)?;
        }
        if bases::tip_of(fleet, base)?.as_ref() != Some(old) {
            return Ok(None);
        }
        interrupt::check()?;
    }
    if standing.ahead > 0 && (options.squash || standing.is_rewritten()) {
        // Noted first: it counts only once the base has the commit.
        let landed = Landed { tip: head.to_owned(), result: new.clone() };
        Record::update(&worker.worktree, |record| record.landed.push(landed))?;
    }
    if result != MergeResult::UpToDate {
        let reference = RefName::branch(base);
        let reason = format!("treeguard merge: {}", worker.name);
        match target(fleet, worker, base)? {
            Some(target) => advance(fleet, &target, &reference, old, &new, &reason)?,
            None => drop(
                fleet.git().shielded().args(["update-ref", "-m", &reason]).arg(&reference).args([&new, old]).run()?,
            ),
        }
        mention_submodules(fleet, old, &new);
        if fleet.checkout_of(base)?.is_some_and(|target| target.git_dir == fleet.repo().common) {
            // It serves only a warning.
            let _ = git::differences(fleet.git(), old, &new, &[]).map(|it| outdated::note(fleet.repo(), &it));
        }
    }
    if options.into.is_some() || worker.record()?.stacked_on.is_some() {
        // From now on it is measured against the branch that has its work, and must not lose that if it is taken back.
        let noted =
            Record::update(&worker.worktree, |record| (record.base, record.stacked_on) = (Some(base.clone()), None));
        noted.unwrap_or_else(|error| fleet.user().warn(&error.to_string()));
    }
    let commits = if result == MergeResult::UpToDate { 0 } else { standing.ahead };
    let worker = worker.name.clone();
    let into = standing.base.clone();
    Ok(Some(Merged { worker, into, result, commits, head: new, post_merge_failed: false }))
}

/// Where the main checkout has a history, the merge is a step of it. An undo there must not pass over it.
fn advance(
    fleet: &Fleet, target: &Checkout, reference: &RefName, old: &ObjectId, new: &ObjectId, reason: &str,
) -> Result<()> {
    let Some(main) = fleet.guarded_main().filter(|main| main.worktree.path == target.path) else {
        return target.advance(reference, old, new, reason);
    };
    let files = git::differences(target.git(), old, new, &["--ignore-submodules=all"])?;
    let keys =
        files.iter().map(|path| Key::new(Area::Worktree, path)).chain([Key::own_index(), Key::of_ref(reference)]);
    let history_client = HistoryClient::open(fleet.repo(), &main.worktree)?;
    history_client.record(reason, keys, || target.advance(reference, old, new, reason))?;
    // The merge stands, and the guard's watcher hears of it in a moment.
    let _ = Control::of(&main.worktree).catch_up();
    Ok(())
}

/// The commit at which the base is to stand.
fn outcome(
    fleet: &Fleet, worker: &Worker, from: &Checkout, standing: &Standing, head: &ObjectId, options: &MergeOptions,
) -> Result<(MergeResult, ObjectId)> {
    let old = &standing.base_tip;
    if standing.ahead == 0 {
        return Ok((MergeResult::UpToDate, old.to_owned()));
    }
    if standing.behind == 0 && !options.squash {
        return Ok((MergeResult::FastForward, head.to_owned()));
    }
    let tree = match from.merged_tree(&bases::base_with_landed(fleet, standing)?, head)? {
        Combined::Clean(tree) => tree,
        Combined::Conflict(paths) => return Err(sync::conflict(worker, standing, "rebase", &paths)),
    };
    let given = options.message.map(|message| format!("{}\n", message.trim()).into_bytes());
    let approved = |theirs, message| match options.hooks {
        RunHooks::Yes => commit_hooks::run(fleet, worker, from, Proposal { tree: &tree, base: old, theirs, message }),
        RunHooks::No => Ok(message),
    };
    if !options.squash {
        let usual = format!("Merge branch '{}'\n", worker.branch().as_ref().unwrap_or(&worker.name)).into_bytes();
        // Or else the base's history would have its rewritten commits twice.
        let theirs = match standing.is_rewritten().then(|| standing.rebased(from, head)).transpose()?.flatten() {
            Some(Combined::Clean(copy)) if copy != *old => copy,
            _ => head.to_owned(),
        };
        let message = approved(Some(head), given.unwrap_or(usual))?;
        return Ok((MergeResult::MergeCommit, from.commit(&tree, &[old, &theirs], &message, Author::User)?));
    }
    if git::differences(fleet.git(), old, &tree, &[])?.is_empty() {
        return Ok((MergeResult::UpToDate, old.to_owned()));
    }
    let own = fleet.git().args(["rev-list", "--reverse", "--no-merges", head, "--not"]).args(standing.known());
    let commits = own.ids()?;
    let author = Author::Of(commits.first().unwrap_or(head));
    let message = match given {
        Some(message) => message,
        None if commits.is_empty() => from.message(head)?,
        None => commits.iter().map(|commit| from.message(commit)).collect::<Result<Vec<_>>>()?.join(&b'\n'),
    };
    let trailer = ["interpret-trailers", "--no-divider", "--trailer", &format!("Worker: {}", worker.name)];
    let message = approved(None, from.git().args(trailer).input(&message)?.run()?)?;
    Ok((MergeResult::Squashed, from.commit(&tree, &[old], &message, author)?))
}

/// Runs `pre_merge` on the files that the base is about to have. The worker borrows them meanwhile, so that its own
/// installs and builds are used, unless it has uncommitted files that could change the verdict.
fn try_out(
    fleet: &Fleet, hook: &Hook, worker: &Worker, at: &Checkout, standing: &Standing, head: &ObjectId, new: &ObjectId,
) -> Result<()> {
    let name = &worker.name;
    let base = &standing.base;
    let failure = Error::refusal(format!("the pre_merge hook failed, so {name} was not merged"));
    if !Draft::of(at)?.uncommitted()?.is_empty() {
        let hint = "it ran on the commits alone, with main's dependencies; commit what they need, and merge again";
        let passed = hooks::run(fleet, hook, worker, base, Venue::Throwaway(new))?;
        return if passed { Ok(()) } else { Err(failure.hint(hint)) };
    }
    let reference = worker.reference();
    let mut trial = head.to_owned();
    if !git::differences(fleet.git(), head, new, &[])?.is_empty() {
        trial = standing.merge_into(at, head, &format!("{new}^{{tree}}"))?;
        at.advance(&reference, head, &trial, "treeguard merge: before the pre_merge hook")?;
    }
    let passed = hooks::run(fleet, hook, worker, &standing.base, Venue::Worktree);
    let stood_still = commit_of(worker.git(), "HEAD")?.is_some_and(|now| now == trial);
    let changed = at.git().args(["diff", "--name-only", "-z", "--ignore-submodules=dirty", "HEAD", "--"]).paths();
    if trial != *head
        && stood_still
        && let Err(error) = at.advance(&reference, &trial, head, "treeguard merge: after the pre_merge hook")
    {
        fleet
            .user()
            .warn(&format!("{} keeps the changes of {} that the hook ran on: {error}", worker.name, standing.base));
    }
    if !passed? {
        let sync = format!(
            "it ran on {name} and {base} together; `{}` shows you that",
            suggest("treeguard sync").worker(name)
        );
        return Err(failure.hint(if trial == *head {
            "mend the work in its worktree, and merge again".into()
        } else {
            sync
        }));
    }
    if !stood_still {
        return Err(Error::refusal(format!("{name} moved to another commit while the pre_merge hook ran"))
            .hint("merge again once it has finished"));
    }
    let changed = changed?;
    if !changed.is_empty() {
        let problem = "these files changed while the pre_merge hook ran, so it did not test what would be merged";
        return Err(Error::refusal(format!("{problem}:{}", describe::listed(&changed)))
            .hint("commit the changes or drop them, and merge again"));
    }
    Ok(())
}

fn mention_private(fleet: &Fleet, worker: &Worker) {
    let [tags, notes, remotes] = private::tags_notes_and_remotes(&worker.worktree).unwrap_or_default();
    for (names, noun) in
        [(tags, "tag"), (notes, "notes ref"), (remotes, "remote")].into_iter().filter(|(names, _)| !names.is_empty())
    {
        let named = describe::some(&Vec::from_iter(names.into_iter().map(Into::into)), noun);
        fleet.user().note(&format!("{} has {named} of its own, which a merge does not bring along", worker.name));
    }
}

/// Git commits any repository within a worktree as a link to one of its commits, be it a submodule or not.
fn mention_submodules(fleet: &Fleet, old: &ObjectId, new: &ObjectId) {
    let changed = |option| git::differences(fleet.git(), old, new, &["--diff-filter=d", option]);
    let (Ok(mut links), Ok(files)) = (changed("--ignore-submodules=none"), changed("--ignore-submodules=all")) else {
        return;
    };
    let files = BTreeSet::from_iter(files);
    links.retain(|path| !files.contains(path));
    for path in links {
        let listed = ["config", "--blob", &format!("{new}:.gitmodules"), "--fixed-value", "--get-regexp", "[.]path$"];
        fleet.user().note(&match fleet.git().args(listed).arg(&path).run() {
            Ok(_) => format!(
                "the submodule {} has changed: push its commits from the worker, then run `git submodule update`",
                quoted(&path)
            ),
            Err(_) => format!(
                "{} is a repository of its own, so only a link to it was merged; its files are still in the worktree",
                quoted(&path)
            ),
        });
    }
}
