//! Brings a worker back whose worktree has gone, however that went.
//!
//! Git makes an empty worktree, which takes over the records. Then come the files of its git folder, what its index has,
//! the inherited files, and last each file as the history last saw it. A return that is killed goes on at the next `undo`.

use super::dependencies;
use super::report::{BroughtBack, Changes, UndoReport};
use crate::error::{Context, Error, Result};
use crate::fleet::bases;
use crate::fleet::git::{self, Start, commit_of};
use crate::fleet::locks;
use crate::fleet::locks::Lock;
use crate::fleet::{Fleet, Worker, describe};
use crate::guard::{self, Control, HistoryClient, IfBusy};
use crate::history::query::{
    ContentFinder, Seen, all_steps, last_seen, unrecorded_commits, vacated_folders, whole_worktree,
};
use crate::history::removed::{self, Removal};
use crate::history::undo::{Plan, Undoer};
use crate::history::{Area, Head, History, Key, Kind, PathState, Step, Store, Text, objects};
use crate::inherit::Record;
use crate::repo::generated::Generated;
use crate::repo::port;
use crate::repo::{Git, ObjectId, RefName, Worktree};
use crate::sys::files;
use crate::view::WriterLock;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Where the worker is to come back.
struct Site {
    name: String,
    path: PathBuf,
    branch: Option<String>,
    commit: ObjectId,
    saved: Option<Saved>,
}

/// An earlier release kept a worker's uncommitted work only in these commits, on top of its own.
struct Saved {
    staged: ObjectId,
    whole: ObjectId,
}

pub fn is_due(worker: &Worker) -> bool {
    !worker.is_present() || Store::of(&worker.worktree).is_ok_and(|store| removed::is_returning(&store))
}

pub fn revive(fleet: &Fleet, worker: &Worker, dry_run: bool) -> Result<UndoReport> {
    let _locked = locks::acquire(fleet, Lock::Worker(worker))?;
    if worker.worktree.is_removed() && !fleet.removed_workers()?.iter().any(|(it, _)| it.worktree == worker.worktree) {
        return Err(Error::refusal(format!("{} has just been brought back", worker.name)));
    }
    // A guard that has not noticed the loss of its worktree may have steps to seal.
    Control::of(&worker.worktree).unmount(IfBusy::CutOff)?;
    drop(WriterLock::take(&worker.worktree)?);
    let history_client = HistoryClient::open(fleet.repo(), &worker.worktree)?;
    history_client.settle(&[])?;
    let store = &history_client.history().store;
    let steps = all_steps(store).context("cannot read the history")?;
    let site = Site::find(fleet, worker, store, &steps)?;
    let brought_back = Some(BroughtBack { worktree: site.path.clone(), branch: site.branch.clone() });
    let mut undone = UndoReport { worker: site.name.clone(), dry_run, brought_back, ..UndoReport::default() };
    if dry_run {
        return Ok(undone);
    }

    removed::begin_return(store).context("cannot write the history")?;
    let worktree = if worker.worktree.is_removed() { site.add_worktree(fleet, worker)? } else { link_again(worker)? };
    let history_client = HistoryClient::open(fleet.repo(), &worktree)?;
    let filling = Filling::new(fleet, &history_client, &steps, &site.commit)?;
    filling
        .fill(&site, &mut undone)
        .map_err(|error| error.hint("nothing is lost; mend that, and run this command again"))?;
    port::give_up_if_taken(&worktree);
    removed::has_returned(store).context("cannot write the history")?;
    objects::note_head(history_client.history())?;
    Ok(undone)
}

/// For a worktree that git still lists.
fn link_again(Worker { worktree, .. }: &Worker) -> Result<Worktree> {
    let link = worktree.path.join(".git");
    let step = format!("cannot make {}", worktree.path.display());
    if !link.exists() {
        if !files::children(&worktree.path).is_ok_and(|all| all.is_empty()) {
            return Err(Error::refusal(format!(
                "{} holds files, but is no worktree any more",
                worktree.path.display()
            ))
            .hint("run `git worktree repair` in the main checkout, or move that folder aside"));
        }
        fs::create_dir_all(&worktree.path).context(&step)?;
        fs::write(link, [b"gitdir: ", files::bytes(&worktree.admin), b"\n"].concat()).context(&step)?;
    }
    Ok(worktree.clone())
}

impl Site {
    /// Another worker may have taken its name, its path or its branch. It then gets the same with its ID added.
    fn find(fleet: &Fleet, worker: &Worker, store: &Store, steps: &[Step]) -> Result<Self> {
        let name = worker.name.clone();
        let path = worker.worktree.path.clone();
        if !worker.worktree.is_removed() {
            let no_commit = || Error::refusal(format!("{name} has no commit to come back to"));
            let commit = commit_of(worker.git(), "HEAD")?.ok_or_else(no_commit)?;
            return Ok(Self { name, path, branch: worker.branch(), commit, saved: None });
        }
        let id = worker.worktree.id().unwrap_or_default();
        let others = fleet.workers()?;
        let is_empty = files::children(&path).is_ok_and(|all| all.is_empty()) && !path.is_file();
        let is_taken = !is_empty || others.iter().any(|other| other.name == name || other.worktree.path == path);
        let (branch, commit) = last_head(fleet, worker, store, steps)?;
        let mut site = Self { name, path, branch, commit, saved: None };
        if objects::last_head(store).is_none() {
            site.uncommit_saved_work(fleet)?;
        }
        if is_taken {
            site.name = format!("{}-{id}", site.name);
            site.path = site.path.with_file_name(describe::slug(&worker.worktree.folder_name()) + "-" + &id);
        }
        if let Some(branch) = &site.branch {
            match bases::tip_of(fleet, branch)? {
                None => {}
                Some(tip) if fleet.checkout_of(branch)?.is_none() && bases::holds(fleet, &tip, &site.commit)? => {
                    site.commit = tip
                }
                Some(_) => {
                    fleet
                        .user()
                        .note(&format!("the branch {branch} is in use or has been rewritten, so it gets another"));
                    site.branch = Some(format!("{branch}-{id}"));
                }
            }
        }
        Ok(site)
    }

    fn uncommit_saved_work(&mut self, fleet: &Fleet) -> Result<()> {
        let whole = self.commit.clone();
        let below = |commit: &ObjectId, subject: &str| -> Result<ObjectId> {
            let message = fleet.git().args(["log", "-1", "--no-show-signature", "--format=%s", commit, "--"]);
            let is_it = git::lines(message)?.first().is_some_and(|line| line.starts_with(subject));
            Ok(commit_of(fleet.git(), &format!("{commit}^"))?.filter(|_| is_it).unwrap_or(commit.clone()))
        };
        let staged = below(&whole, "Uncommitted work of ")?;
        self.commit = below(&staged, "Staged work of ")?;
        if self.commit != whole {
            self.saved = Some(Saved { staged, whole });
        }
        Ok(())
    }

    fn add_worktree(&self, fleet: &Fleet, worker: &Worker) -> Result<Worktree> {
        let _list = locks::acquire(fleet, Lock::WorktreeList)?;
        if let Some(branch) = &self.branch
            && bases::tip_of(fleet, branch)?.is_none()
        {
            let create = ["update-ref", "--create-reflog", "-m", "treeguard undo", &format!("refs/heads/{branch}")];
            fleet.git().shielded().args(create).args([self.commit.as_str(), ""]).run()?;
        }
        let worktree =
            git::add_worktree(fleet.repo(), &self.path, Start::Empty(self.branch.as_deref().unwrap_or(&self.commit)))?;
        worktree.take_records_of(&worker.worktree).context("cannot write in the git folder")?;
        if self.name != worker.name {
            guard::rename(&worktree, &self.name)?;
        }
        Ok(worktree)
    }
}

/// The branch and the commit that were last checked out. The records of earlier releases may have neither.
fn last_head(fleet: &Fleet, worker: &Worker, store: &Store, steps: &[Step]) -> Result<(Option<String>, ObjectId)> {
    let in_steps = || steps.iter().rev().find_map(|step| Some(step.heads.as_ref()?.after.clone()));
    let head = objects::last_head(store).or_else(in_steps);
    let branch = match &head {
        Some(Head { branch: Some(name), .. }) => {
            RefName::new(name.bytes()).short_branch().map(|name| String::from_utf8_lossy(name).into_owned())
        }
        Some(_) => None,
        None => Some(worker.name.clone()).filter(|name| git::is_branch_name(name)),
    };
    let noted = head.and_then(|head| head.commit_id()).map(|commit| commit.to_string());
    let saved = Removal::of(store).and_then(|removal| removal.saved);
    let tip = branch.iter().map(|branch| format!("refs/heads/{branch}"));
    for name in noted.into_iter().chain(saved).chain(tip) {
        if let Some(commit) = commit_of(fleet.git(), &name)? {
            return Ok((branch, commit));
        }
    }
    fleet.user().warn(&format!("the last commit of {} is not known, so it comes back on main's", worker.name));
    let commit = commit_of(fleet.git(), "HEAD")?.ok_or_else(|| Error::new("the repository has no commit"))?;
    Ok((branch, commit))
}

/// Gives an empty worktree its files.
struct Filling<'a> {
    fleet: &'a Fleet<'a>,
    history_client: &'a HistoryClient,
    undoer: Undoer<'a>,
    steps: &'a [Step],
    finder: ContentFinder<'a>,
    seen: BTreeMap<Key, Seen>,
    /// The files that a commit has changed since they were last seen, which was made outside the guard.
    outdated: BTreeMap<Key, Seen>,
}

impl<'a> Filling<'a> {
    fn new(
        fleet: &'a Fleet<'a>, history_client: &'a HistoryClient, steps: &'a [Step], commit: &ObjectId,
    ) -> Result<Self> {
        let mut seen = last_seen(steps);
        let mut outdated = BTreeMap::new();
        for (commits, time) in unrecorded_commits(steps, &Text::new(commit.as_bytes())) {
            let [from, to] = commits.map(|commit| String::from_utf8_lossy(commit.bytes()));
            // A commit that git has dropped cannot be compared, and the history is then the better witness.
            for path in git::differences(fleet.git(), &from, &to, &[]).unwrap_or_default() {
                let key = Key::new(Area::Worktree, &path);
                if seen.get(&key).is_some_and(|seen| seen.time < time) {
                    outdated.extend(seen.remove_entry(&key));
                }
            }
            seen.retain(|key, seen| {
                key.area() != Area::GitDir || seen.time >= time || key.shown().starts_with(".git/modules")
            });
        }
        let undoer = history_client.undoer()?;
        let finder = ContentFinder::new(history_client.history(), steps);
        undoer.roll_back()?;
        Ok(Self { fleet, history_client, undoer, steps, finder, seen, outdated })
    }

    fn history(&self) -> &'a History {
        self.history_client.history()
    }

    fn fill(&self, site: &Site, undone: &mut UndoReport) -> Result<()> {
        let history = self.history();
        let git = || Git::at(&history.worktree.path).without_hooks();
        if !history.path(&Key::own_index()).exists() {
            self.fill_git_folder(undone)?;
        }
        if !history.path(&Key::own_index()).exists() || git().arg("ls-files").run().is_err() {
            let _ = history.path(&Key::own_index()).unlink();
            git().args(["read-tree", "HEAD"]).run()?;
        }
        {
            let _busy = self.fleet.user().busy(&format!("checking out {}", undone.worker));
            if let Some(Saved { staged, whole }) = &site.saved {
                git().args(["read-tree", whole]).run()?;
                git().args(["checkout-index", "--all", "--force"]).run()?;
                git().args(["read-tree", staged]).run()?;
            } else {
                git().args(["checkout-index", "--all", "--force", "--index"]).run()?;
            }
        }
        // Entries that the history has whole need no copy of main's.
        let mut roots = dependencies::missing(history, &[Path::new("")])?;
        roots.retain(|root| self.seen.get(&Key::new(Area::Worktree, root)).is_none_or(|seen| seen.state.is_dir()));
        dependencies::inherit_again(self.fleet, self.history_client, &roots)?;
        undone.inherited = roots;

        let lost = dependencies::give_up_on(history, |root| self.seen.get(&Key::new(Area::Worktree, root)))?;
        undone.not_kept.extend(lost);
        let plan = Plan::to_reach(&self.finder, self.goals_in_worktree(&Record::read(&history.worktree)?, undone))?;
        undone.changes = Changes::of(plan.effects());
        undone.not_kept.extend(plan.lost.iter().map(Key::shown));
        self.apply(&plan)?;
        self.advise(undone);
        Ok(())
    }

    /// Without them the worker has lost only what it had staged, and a merge or rebase that was under way.
    fn fill_git_folder(&self, undone: &mut UndoReport) -> Result<()> {
        let own = self.seen.iter().filter(|(key, _)| key.within(&Key::in_own_git_dir("")).is_some_and(|rel| rel != ""));
        let goals = own.map(|(key, seen)| (key.clone(), seen.state.clone(), false));
        // Git can read a split index only once its other part is back.
        let (index, others): (Vec<_>, Vec<_>) = goals.partition(|(key, ..)| *key == Key::own_index());
        let plan = Plan::to_reach(&self.finder, others)?;
        self.apply(&plan)?;
        undone.not_kept.extend(plan.lost.iter().map(Key::shown));
        let plan = Plan::to_reach(&self.finder, index)?;
        if !plan.lost.is_empty() || self.apply(&plan).is_err() {
            undone.not_kept.push(Key::own_index().shown());
        }
        Ok(())
    }

    fn goals_in_worktree(&self, inherited: &Record, undone: &mut UndoReport) -> Vec<(Key, PathState, bool)> {
        let history = self.history();
        let mut goals = BTreeMap::new();
        let mut emptied = vacated_folders(self.steps);
        let mut homeless = Vec::new();
        let is_kept_whole = |key: &Key| {
            inherited.find(key.path()).is_some_and(|(_, entry)| entry.holds_work)
                || std::iter::successors(Some(key.clone()), Key::parent)
                    .any(|it| self.seen.contains_key(&it.join(".git")))
        };
        for (key, seen) in self.seen.iter().filter(|(key, _)| key.area() == Area::Worktree) {
            // A change by hand to a package that is not there would leave a piece of it.
            let has_its_folder = key.parent().is_none_or(|it| goals.contains_key(&it) || history.path(&it).exists());
            let fits = history.path(key).exists() || (seen.is_new && has_its_folder);
            if !fits && dependencies::folder_of(history, key.path()).is_some() && !is_kept_whole(key) {
                homeless.extend(seen.state.file().map(|_| key.shown()));
                continue;
            }
            goals.insert(key.clone(), (seen.state.clone(), seen.is_ignored));
            if seen.state == PathState::Absent {
                emptied.insert(key);
            }
        }
        // Of a folder that was moved away, only the folder itself is on record.
        for inner in emptied.iter().flat_map(|folder| history.tree(folder)) {
            if !self.seen.contains_key(&inner) && !emptied.contains(&inner) {
                goals.insert(inner, (PathState::Absent, false));
            }
        }
        if !homeless.is_empty() {
            let files = describe::some(&homeless, "file");
            undone.advice.push(format!("after an install, `treeguard restore PATH` brings back the changed {files}"));
        }
        goals.into_iter().map(|(key, (state, is_ignored))| (key, state, is_ignored)).collect()
    }

    fn apply(&self, plan: &Plan) -> Result<()> {
        if plan.effects().next().is_some() {
            self.undoer.apply(&self.finder, self.steps, plan, Kind::Revival, "treeguard undo (the removal)".into())?;
        }
        Ok(())
    }

    fn advise(&self, undone: &mut UndoReport) {
        let history = self.history();
        let top = &self.history().worktree.path;
        let differs = |(key, seen): &(&Key, &Seen)| {
            seen.state.file().is_some() && !self.finder.is_now(&seen.state, key, &history.look(key))
        };
        let outdated = Vec::from_iter(self.outdated.iter().filter(differs).map(|(key, _)| key.shown()));
        if !outdated.is_empty() {
            let files = describe::some(&outdated, "file");
            undone
                .advice
                .push(format!("later commits have changed {files}; `treeguard restore PATH` has the worker's own"));
        }
        let last = self.steps.iter().rfind(|step| step.kind != Kind::Revival && step.real_changes().next().is_some());
        if !last.is_some_and(|step| step.changes.iter().any(|change| change.key == whole_worktree())) {
            undone.advice.push("what was changed outside its guard, and not committed, is not on record".into());
        }
        let passed_over = self.steps.iter().flat_map(|step| step.not_kept_in(&[]));
        let is_missed =
            |folder: &&Path| Generated::by_name(folder) == Some(Generated::Dependencies) && !top.join(folder).exists();
        undone.not_kept.extend(passed_over.filter(is_missed).map(PathBuf::from));
        undone.not_kept.sort();
        undone.not_kept.dedup();
        if top.join(".gitmodules").exists() && !history.worktree.admin.join("modules").exists() {
            undone.advice.push("`git submodule update --init` checks its submodules out".into());
        }
    }
}
