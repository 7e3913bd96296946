//! Random changes, each announced to the recorder as `HistoryHooks` would do it.

use super::world::{BRANCH, World};
use crate::history::record::{ContentLoss, Recorder, Recording, seal};
use crate::history::{Area, History, Key, Kind, PathState, Step};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::Arc;

const PATHS: [&str; 8] = ["a", "b", "c", "a/x", "a/y", "c/x", "a/x/deep", "ignored"];
const GIT: [&str; 5] =
    ["add -A", "add -A", "commit -q --allow-empty -m work", "reset -q --hard", "reset -q --hard HEAD~"];

pub struct Commands {
    history: Arc<History>,
    recorder: Recorder,
    /// The file that each running command has open.
    open: BTreeMap<u64, File>,
    /// All that has happened, which is printed if a test fails.
    pub trace: String,
}

impl Drop for Commands {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.trace);
        }
    }
}

fn key(path: &str) -> Key {
    Key::new(Area::Worktree, path.as_ref())
}

impl Commands {
    pub fn new(world: &World, seed: u64) -> Self {
        let history = world.history.clone();
        let trace = format!("seed {seed}");
        Self { recorder: Recorder::new(history.clone()).unwrap(), history, open: BTreeMap::new(), trace }
    }

    pub fn begin(&mut self) -> u64 {
        self.recorder.begin(Step::new(Kind::Command, "random".into())).unwrap()
    }

    pub fn end(&mut self, step: u64) {
        self.trace += &format!("\n{step}: end");
        if let Some(file) = self.open.remove(&step) {
            self.step(step).closed(&file);
        }
        seal(&self.history, self.recorder.end(step).unwrap()).unwrap();
    }

    fn step(&mut self, step: u64) -> Recording<'_> {
        self.recorder.step(step).unwrap()
    }

    fn real(&self, key: &Key) -> PathBuf {
        self.history.worktree.path.join(key.path())
    }

    /// Many of these fail, as calls of real programs do.
    pub fn act(&mut self, world: &World, step: u64, random: &mut Rng) {
        let [one, other] = [(); 2].map(|()| key(PATHS[random.usize(..PATHS.len())]));
        let path = self.real(&one);
        let other_path = self.real(&other);
        let action = [
            "make", "make", "open", "write", "write", "remove", "mkdir", "move", "move", "link", "symlink", "chmod",
            "git",
        ];
        let action = action[random.usize(..action.len())];
        self.trace += &format!("\n{step}: {action} {:?} {:?}", one.path(), other.path());
        match action {
            "make" | "open" => {
                let loss = if action == "make" { ContentLoss::Overwrite } else { ContentLoss::None };
                let open = || File::options().write(true).create(true).truncate(action == "make").open(&path);
                if !path.is_symlink()
                    && let Ok(file) = self.change(step, &[(&one, loss)], open)
                {
                    self.open.insert(step, file);
                    self.write(step, random);
                }
            }
            "write" => self.write(step, random),
            "remove" => self.remove(step, &one),
            "mkdir" => drop(self.change(step, &[(&one, ContentLoss::None)], || fs::create_dir(&path))),
            "move" if one != other => self.rename(step, &one, &other),
            "link" => drop(self.change(step, &[(&other, ContentLoss::None)], || fs::hard_link(&path, &other_path))),
            "symlink" => drop(self.change(step, &[(&one, ContentLoss::None)], || symlink("/nowhere/at/all", &path))),
            // The guard first parts a file from its other names.
            "chmod" if self.history.look(&one).file().is_none_or(|file| file.links == 1) => {
                let mode = Permissions::from_mode([0o700, 0o755][random.usize(..2)]);
                drop(self.change(step, &[(&one, ContentLoss::None)], || fs::set_permissions(&path, mode)));
            }
            "git" => self.git(world, step, GIT[random.usize(..GIT.len())]),
            _ => {}
        }
    }

    fn change<T>(&mut self, step: u64, keys: &[(&Key, ContentLoss)], work: impl FnOnce() -> T) -> T {
        for (key, loss) in keys {
            self.step(step).before(key, None, *loss);
        }
        let done = work();
        for (key, _) in keys {
            self.step(step).after(key, None);
        }
        done
    }

    /// At the end or in the middle, of a few bytes or of several blocks. It may be another command's file by now.
    fn write(&mut self, step: u64, random: &mut Rng) {
        let Some(file) = self.open.get(&step).map(|file| file.try_clone().unwrap()) else { return };
        let size = file.metadata().unwrap().len();
        let offset = if random.bool() { size } else { random.u64(..=size) };
        let bytes = vec![random.u8(..); if random.u8(..8) == 0 { 150_000 } else { random.usize(1..4) }];
        self.trace += &format!(" ({} bytes at {offset} of {size})", bytes.len());
        let announced = self.step(step).before_write(&file, offset);
        file.write_all_at(&bytes, offset).unwrap();
        if let Some(announced) = announced {
            self.step(step).after_write(announced, &file);
        }
    }

    /// As `rm -r`.
    fn remove(&mut self, step: u64, top: &Key) {
        for key in BTreeSet::from_iter(self.history.tree(top)).iter().rev() {
            let path = self.real(key);
            drop(self.change(step, &[(key, ContentLoss::Unlink)], || {
                fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))
            }));
        }
    }

    fn rename(&mut self, step: u64, from: &Key, to: &Key) {
        let is_a_folder = self.history.look(from).is_dir();
        self.step(step).before(to, None, ContentLoss::Unlink);
        self.step(step).before(from, None, ContentLoss::None);
        if fs::rename(self.real(from), self.real(to)).is_ok() && is_a_folder {
            self.step(step).folder_moved(Some(from), to);
        }
        self.step(step).after(to, None);
        self.step(step).after(from, None);
    }

    /// Git replaces a file and never writes into one. Which files it will replace is not known here, so all are announced.
    fn git(&mut self, world: &World, step: u64, command: &str) {
        self.trace += &format!(" ({command})");
        let mut keys = BTreeSet::from([Key::own_index(), Key::new(Area::Ref, BRANCH.as_ref())]);
        if command.starts_with("reset") {
            let target = command.rsplit(' ').next().filter(|word| word.starts_with("HEAD")).unwrap_or("HEAD");
            let wanted =
                world.git().args(["ls-tree", "-r", "-t", "-z", "--name-only", target]).paths().unwrap_or_default();
            keys.extend(wanted.iter().map(|path| Key::new(Area::Worktree, path)));
            keys.extend(PATHS.iter().flat_map(|top| self.history.tree(&key(top))));
        }
        let loss = |key: &Key| match self.history.look(key) {
            PathState::File(_) if key.is_index() => ContentLoss::Unlink,
            PathState::File(_) => ContentLoss::Overwrite,
            _ => ContentLoss::None,
        };
        let keys = Vec::from_iter(keys.iter().map(|key| (key, loss(key))));
        drop(self.change(step, &keys, || world.git().args(command.split(' ')).run()));
    }
}
