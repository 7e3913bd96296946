//! A real repository with one worktree, at `.worktrees/a`: a path that the model's calls can make inside it too.

use super::model::{INHERITED, TRACKED, UNTRACKED, Way};
use crate::audit::log_dir;
use crate::audit::reader::Reader;
use crate::inherit::Inheritor;
use crate::policy::Settings;
use crate::repo::{Git, Place, Repo, Worktree};
use crate::sys::{Stat, files};
use crate::view::{WorkerView, WriterLock};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub struct Project {
    main: PathBuf,
    repo: Repo,
    worktree: Worktree,
    _scratch: TempDir,
}

fn git(main: &Path, args: &[&str]) {
    let sealed = Git::at(main).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    sealed.args(["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]).args(args).run().unwrap();
}

fn fill(top: &Path, paths: &[&str]) {
    for path in paths {
        fs::create_dir_all(top.join(path).parent().unwrap()).unwrap();
        fs::write(top.join(path), path).unwrap();
    }
}

fn empty(dir: &Path, keep: impl Fn(&str) -> bool) {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    for it in entries.filter(|it| !keep(it.file_name().to_str().unwrap())) {
        files::remove_tree(&it.path()).unwrap();
    }
}

impl Project {
    pub fn new() -> Self {
        // The reference takes the usual umask for granted.
        rustix::process::umask(0o022.into());
        // In memory, where making a file durable costs nothing.
        let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
        let main = scratch.path().canonicalize().unwrap().join("main");
        fill(&main, &TRACKED);
        fs::write(main.join(".gitignore"), "/.worktrees/\n.env\nnode_modules/\ndata/\n").unwrap();
        for command in ["init -b main", "add -A", "commit -m first", "worktree add .worktrees/a"] {
            git(&main, &Vec::from_iter(command.split(' ')));
        }
        let place = Place::of(&main.join(".worktrees/a")).unwrap();
        Self { main, worktree: place.linked_worktree().unwrap().clone(), repo: place.repo, _scratch: scratch }
    }

    pub fn git(&self, args: &[&str]) {
        git(&self.main, args);
    }

    pub fn top(&self, way: Way) -> &Path {
        if way.is_to_main() { &self.main } else { &self.worktree.path }
    }

    /// Puts both checkouts back as they were at the first start.
    pub fn reset(&self) {
        empty(&self.main, |name| name.starts_with(".git") || name == ".worktrees");
        empty(&self.worktree.path, |name| name.starts_with(".git"));
        fill(&self.worktree.path, &TRACKED);
        fill(&self.main, &[&TRACKED[..], &UNTRACKED].concat());
        let settings = Settings::default();
        let mut inheritor = Inheritor::new(&self.repo, &self.worktree, &settings, &()).unwrap().unwrap();
        for root in &INHERITED {
            inheritor.inherit(root.as_ref()).unwrap();
        }
    }

    pub fn open_view(&self) -> WorkerView {
        self.worktree.make_state_dir().unwrap();
        let lock = WriterLock::take(&self.worktree).unwrap();
        // The history has a model of its own, and would change the disk behind this one's back.
        let settings = Settings { history_size: 0, ..Settings::default() };
        WorkerView::open(self.repo.clone(), self.worktree.clone(), settings, "a".into(), &lock).unwrap()
    }

    pub fn log(&self) -> Reader {
        Reader::all(&log_dir(&self.repo))
    }

    /// Every file and folder, with a number that changes when it does.
    pub fn stamps(&self) -> BTreeSet<(PathBuf, u64)> {
        let all = ignore::WalkBuilder::new(&self.main).standard_filters(false).build().flatten();
        all.map(|it| (it.path().to_owned(), Stat::of_path(it.path()).unwrap().stamp())).collect()
    }
}
