//! A real repository with one worktree, whose refs are read and set with no private layer.

use crate::error::Result;
use crate::history::undo::Setter;
use crate::history::{Area, History, Key, PathState, Text, Values};
use crate::policy::Settings;
use crate::repo::{Git, Place};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};
use tempfile::TempDir;

pub const BRANCH: &str = "refs/heads/w1";

pub struct World {
    pub history: Arc<History>,
    _scratch: TempDir,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    files: BTreeMap<PathBuf, String>,
    index: String,
    commit: PathState,
}

struct LooseRefs(PathBuf);

impl Values for LooseRefs {
    fn get(&self, key: &Key) -> io::Result<PathState> {
        let file = if key.path() == "HEAD" { self.0.join("worktrees/w1/HEAD") } else { self.0.join(key.path()) };
        Ok(fs::read(file).map_or(PathState::Absent, |text| PathState::Value(vec![Text::new(text.trim_ascii())])))
    }
}

impl Setter for World {
    fn check(&self, _: &[(Key, PathState)]) -> Result<()> {
        Ok(())
    }

    fn set(&self, values: &[(Key, PathState)]) -> Result<()> {
        for (key, state) in values {
            let PathState::Value(parts) = state else { panic!("no command removes {key:?}") };
            self.git().arg("update-ref").arg(key.path()).arg(&*parts[0]).run()?;
        }
        Ok(())
    }
}

fn git_in(dir: &Path) -> Git {
    let sealed = Git::at(dir).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    sealed.args(["-c", "user.name=Tester", "-c", "user.email=tester@example.com", "-c", "maintenance.auto=false"])
}

impl World {
    pub fn new() -> Self {
        // In memory, where making a file durable costs nothing.
        let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
        let main = scratch.path().canonicalize().unwrap().join("main");
        fs::create_dir_all(main.join("a")).unwrap();
        for (path, content) in [(".gitignore", "ignored\n"), ("a/x", "first"), ("b", "first")] {
            fs::write(main.join(path), content).unwrap();
        }
        for command in ["init -b main --template=", "add -A", "commit -m first", "worktree add -b w1 ../w1"] {
            git_in(&main).args(command.split(' ')).run().unwrap();
        }
        let Place { repo, worktree } = Place::of(&main.with_file_name("w1")).unwrap();
        let refs = Box::new(LooseRefs(repo.common.clone()));
        let history = History::open(&repo, &worktree.unwrap(), &Settings::default(), refs).unwrap();
        Self { history: Arc::new(history), _scratch: scratch }
    }

    pub fn git(&self) -> Git {
        git_in(&self.history.worktree.path)
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut files = BTreeMap::new();
        self.history.walk(&Key::new(Area::Worktree, "".as_ref()), |key, state| {
            let described = match state {
                PathState::File(file) => {
                    let content = self.history.path(key).read().unwrap();
                    format!("{:o} {} {:x}", file.mode, content.len(), crate::sys::files::stable_hash(&content))
                }
                PathState::Dir { mode, .. } => format!("{mode:o} folder"),
                other => format!("{other:?}"),
            };
            files.insert(key.path().to_owned(), described);
            true
        });
        let index = self.git().args(["ls-files", "--stage"]).line().unwrap();
        Snapshot { files, index, commit: self.history.look(&Key::new(Area::Ref, BRANCH.as_ref())) }
    }
}
