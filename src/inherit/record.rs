//! The one record of what a worktree has inherited: `record.json`, and beside it a manifest for each folder.

use super::manifest::{Manifest, Stamp, Stamps};
use crate::error::{Context, Error, Result};
use crate::repo::Worktree;
use crate::sys::files;
use crate::sys::optional;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

const VERSION: u32 = 1;
const WITHHELD: &str = "withheld";
const LARGEST: u64 = 1 << 30;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// By the path in the checkout. An entry stays when its files go, so that what was removed stays removed.
#[derive(Debug, Clone)]
pub struct Record {
    dir: PathBuf,
    entries: BTreeMap<OsString, InheritedEntry>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InheritedEntry {
    /// The worktree had its own, and no copy of main's.
    pub own: bool,
    /// It became the worktree's own with the worker's changes in it, so it is no mere cache.
    pub holds_work: bool,
    /// Of the entry itself. `None` while it is being put in place.
    pub stamps: Option<Stamps>,
    /// Some of its files are hard links to main's.
    pub linked: bool,
    /// `Some` for a folder of dependencies.
    pub install: Option<Install>,
}

impl InheritedEntry {
    /// Whether it is a copy of main's, and no folder of dependencies.
    pub fn may_be_secret(&self) -> bool {
        !self.own && self.install.is_none()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Install {
    /// The latest of main's installs that was followed or turned down.
    pub source: u64,
    /// What the copy held, until an install in the worktree changes that.
    pub contents: u64,
    /// A hash of each lockfile that lay beside it in main.
    pub lockfiles: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    v: u32,
    /// The paths are percent-encoded.
    #[serde(default)]
    entries: BTreeMap<String, InheritedEntry>,
}

impl Record {
    pub fn dir(worktree: &Worktree) -> PathBuf {
        worktree.state_dir().join("inherited")
    }

    pub fn file(worktree: &Worktree) -> PathBuf {
        Self::dir(worktree).join("record.json")
    }

    /// Empty before the worktree's first start.
    pub fn read(worktree: &Worktree) -> Result<Self> {
        let file = Self::file(worktree);
        let mut record = Self { dir: Self::dir(worktree), entries: BTreeMap::new() };
        let step = format!("cannot read {}", file.display());
        let Some(text) = optional(files::read_limited(&file, LARGEST)).context(&step)? else { return Ok(record) };
        let stored: Stored = serde_json::from_slice(&text).context(&step).map_err(|error| {
            error.hint("remove the folder that it lies in; the inherited files then count as the worktree's own")
        })?;
        if stored.v > VERSION {
            return Err(Error::new(format!("{step}: a newer treeguard wrote it")).hint("upgrade treeguard"));
        }
        let path = |key: &str| files::path(&percent_decode_str(key).collect::<Vec<_>>()).into();
        record.entries = stored.entries.into_iter().map(|(key, entry)| (path(&key), entry)).collect();
        Ok(record)
    }

    pub fn save(&self) -> Result<()> {
        let key = |root: &OsString| percent_encode(files::bytes(root), ESCAPED).to_string();
        let entries = self.entries.iter().map(|(root, entry)| (key(root), entry.clone())).collect();
        self.write("record.json", &serde_json::to_vec(&Stored { v: VERSION, entries }).context("cannot write JSON")?)
    }

    pub(super) fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let file = self.dir.join(name);
        let written = files::make_private_dir(&self.dir).and_then(|()| files::replace(&file, content, 0o600));
        written.context(format_args!("cannot write {}", file.display()))
    }

    pub(super) fn load(&self, name: &str) -> io::Result<Vec<u8>> {
        optional(files::read_limited(&self.dir.join(name), LARGEST)).map(Option::unwrap_or_default)
    }

    /// Whether main has something that the worktree gets as soon as git there ignores it.
    pub fn has_withheld(&self) -> bool {
        self.load(WITHHELD).is_ok_and(|mark| !mark.is_empty())
    }

    pub(super) fn note_withheld(&self, is_any: bool) -> Result<()> {
        if is_any == self.has_withheld() {
            return Ok(());
        }
        self.write(WITHHELD, if is_any { b"yes\n" } else { b"" })
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Path, &InheritedEntry)> {
        self.entries.iter().map(|(root, entry)| (Path::new(root), entry))
    }

    /// The entries that are copies of main's.
    pub fn copies(&self) -> impl Iterator<Item = (&Path, &InheritedEntry)> {
        self.entries().filter(|(_, entry)| !entry.own)
    }

    /// The entry that `rel` is or lies in.
    pub fn find<'a>(&self, rel: &'a Path) -> Option<(&'a Path, &InheritedEntry)> {
        files::prefixes(rel).find_map(|root| Some((root, self.entries.get(root.as_os_str())?)))
    }

    /// Whether `rel` is or lies in a copy of main's.
    pub fn covers(&self, rel: &Path) -> bool {
        self.find(rel).is_some_and(|(_, entry)| !entry.own)
    }

    /// Whether an entry lies beneath a folder.
    pub(super) fn any_beneath(&self, folder: &Path) -> bool {
        let start = folder.join("").into_os_string();
        self.entries.range(start..).next().is_some_and(|(root, _)| files::within(root.as_ref(), folder).is_some())
    }

    pub(super) fn entry(&mut self, root: &Path) -> &mut InheritedEntry {
        self.entries.entry(root.into()).or_default()
    }

    pub fn forget(&mut self, root: &Path) {
        self.entries.remove(root.as_os_str());
        let _ = fs::remove_file(self.dir.join(manifest_name(root)));
    }

    pub fn manifest(&self, root: &Path) -> Result<Manifest> {
        let mut manifest = Manifest::default();
        match self.entries.get(root.as_os_str()).filter(|entry| !entry.own).and_then(|entry| entry.stamps) {
            Some(stamps) if stamps.copy == Stamp::FOLDER => {
                let text = self.load(&manifest_name(root));
                manifest = Manifest::parse(&text.context(format_args!("cannot read in {}", self.dir.display()))?);
            }
            Some(stamps) => manifest.insert(Path::new(""), stamps),
            None => {}
        }
        Ok(manifest)
    }

    /// It counts from the next `save` on.
    pub(super) fn set_manifest(&mut self, root: &Path, manifest: &Manifest) -> Result<()> {
        let stamps = *self.entry(root).stamps.insert(manifest.get(Path::new("")).unwrap_or_default());
        if stamps.copy == Stamp::FOLDER { self.write(&manifest_name(root), &manifest.to_bytes()) } else { Ok(()) }
    }
}

fn manifest_name(root: &Path) -> String {
    format!("{}.manifest", files::hashed_name(files::bytes(root)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_comes_back_and_a_newer_record_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let worktree = Worktree { path: dir.path().into(), admin: dir.path().into() };
        worktree.make_state_dir().unwrap();
        let mut record = Record::read(&worktree).unwrap();
        let odd = files::path(b"a %41\n\xff/b");
        record.entry(odd);
        record.entry(Path::new("own")).own = true;
        record.save().unwrap();
        let record = Record::read(&worktree).unwrap();
        assert!(record.covers(&odd.join("c")) && !record.covers(Path::new("own")) && !record.covers(Path::new("a")));
        assert!(record.any_beneath(odd.parent().unwrap()) && !record.any_beneath(Path::new("a")));
        fs::write(Record::file(&worktree), r#"{"v":2}"#).unwrap();
        assert!(Record::read(&worktree).unwrap_err().to_string().contains("newer treeguard"));
    }
}
