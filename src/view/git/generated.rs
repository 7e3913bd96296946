//! A file that is made from shared sources, and that the worker may edit.
//!
//! The worker edits a real file. Beside it lies its base: the same file without the worker's changes. When the sources
//! change, the difference between the two is carried over to a new base. The result shows from memory, and is stored
//! only before the worker's next change.

use crate::sys::{ReadPath, RootedPath, files, optional};
use crate::view::layer::Layer;
use parking_lot::Mutex;
use rustix::fs::RenameFlags;
use std::io;
use std::path::{Path, PathBuf};

pub struct Generated {
    file: RootedPath,
    base: RootedPath,
    /// Where the next of each is written.
    drafts: [RootedPath; 2],
    state: Mutex<State>,
}

/// Each number stands for one state of the sources.
#[derive(Default)]
struct State {
    stored: Option<u64>,
    /// A newer version, with the stamp of the stored file that it was made from.
    in_memory: Option<((u64, u64), ReadPath)>,
}

pub struct Version {
    pub base: Vec<u8>,
    pub file: Vec<u8>,
}

impl Generated {
    pub fn new(layer: &Layer, name: &str) -> Self {
        let beside = |ending| {
            layer.generated.join(Path::new(Path::new(name).file_name().unwrap_or_default()).with_extension(ending))
        };
        let drafts = [beside("next"), beside("next-base")];
        Self { file: layer.git.join(name), base: beside("base"), drafts, state: Mutex::default() }
    }

    pub fn file(&self) -> PathBuf {
        self.file.path()
    }

    pub fn base(&self) -> PathBuf {
        self.base.path()
    }

    /// The file as these sources make it, or `None` if that is the stored one.
    pub fn newer(&self, sources: u64, make: impl FnOnce() -> io::Result<Version>) -> io::Result<Option<ReadPath>> {
        let mut state = self.state.lock();
        if state.stored == Some(sources) {
            return Ok(None);
        }
        let key = (sources, self.file.find()?.map_or(0, |stat| stat.stamp()));
        if state.in_memory.as_ref().is_none_or(|(known, _)| *known != key) {
            let version = make()?;
            if self.is_stored(&version)? {
                *state = State { stored: Some(sources), in_memory: None };
                return Ok(None);
            }
            state.in_memory = Some((key, ReadPath::in_memory(&version.file, 0o644)?));
        }
        Ok(state.in_memory.as_ref().map(|(_, file)| file.clone()))
    }

    /// Brings the stored file up to date.
    pub fn store(&self, sources: u64, make: impl FnOnce() -> io::Result<Version>) -> io::Result<()> {
        let mut state = self.state.lock();
        if state.stored != Some(sources) {
            let version = make()?;
            let [next_file, next_base] = &self.drafts;
            if !self.is_stored(&version)? {
                next_file.replace(&version.file, 0o644)?;
                next_base.replace(&version.base, 0o644)?;
                if let Some(dir) = self.file.parent() {
                    dir.make_dirs(0o755)?;
                }
                next_file.rename(&self.file, RenameFlags::empty())?;
                next_base.rename(&self.base, RenameFlags::empty())?;
            }
            *state = State { stored: Some(sources), in_memory: None };
        }
        Ok(())
    }

    fn is_stored(&self, version: &Version) -> io::Result<bool> {
        Ok(self.file.exists() && optional(self.base.read())?.is_some_and(|base| base == version.base))
    }

    /// Runs `read` while the stored file and its base belong together.
    pub fn read_both<T>(&self, read: impl FnOnce() -> T) -> T {
        let _unchanging = self.state.lock();
        read()
    }

    /// Called when the stored file may have been deleted.
    pub fn forget(&self) {
        *self.state.lock() = State::default();
    }

    /// Finishes or undoes a `store` that was cut short.
    pub fn recover(&self) -> io::Result<()> {
        let [next_file, next_base] = &self.drafts;
        if next_file.exists() {
            optional(next_base.unlink())?;
            return next_file.unlink();
        }
        optional(next_base.rename(&self.base, RenameFlags::empty())).map(drop)
    }

    pub fn is_edited(&self) -> bool {
        self.file.read().is_ok_and(|file| self.base.read().is_ok_and(|base| base != file))
    }
}

/// A text file's content; empty if there is none.
pub fn text_at(path: &Path) -> io::Result<Vec<u8>> {
    optional(files::read_limited(path, 100 << 20)).map(Option::unwrap_or_default)
}
