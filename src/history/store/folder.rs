//! The store's folder, with its small files and the locks by which a guard and any number of commands share it.

use super::contents::Contents;
use super::disk::Disk;
use crate::history::step::Prompt;
use crate::history::text::Text;
use crate::repo::Worktree;
use crate::sys::{RootedPath, files, optional};
use jiff::Timestamp;
use rustix::fs::OFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Its name among a worker's records.
pub const FOLDER: &str = "history";
pub(super) const JOURNAL: &str = "journal";
/// Beside it: a whole store that an upgrade has yet to put in its place.
pub const UPGRADED: &str = "history.new";
const SPARE: &str = "spare";
const SPARE_SIZE: usize = 256 << 10;
const LONGEST_PROMPT: usize = 200;

pub struct Store {
    dir: RootedPath,
    pub contents: Contents,
}

impl Store {
    /// It stays usable when git deletes the worktree's own git folder, which may happen while a step is being sealed.
    pub fn of(worktree: &Worktree) -> io::Result<Self> {
        let dir = worktree.make_state_dir()?.canonicalize()?.join(FOLDER);
        if dir.is_symlink() || dir.with_file_name(UPGRADED).exists() {
            return Err(io::Error::other("an earlier release wrote it, and it is yet to be upgraded"));
        }
        Self::at(&dir)
    }

    pub fn at(dir: &Path) -> io::Result<Self> {
        let contents = dir.join("contents");
        // Each is checked by itself, since a copy or a backup may leave an empty folder out.
        for folder in [dir, &dir.join("drafts"), &contents] {
            if !folder.is_dir() {
                files::make_private_dir(folder)?;
            }
        }
        Ok(Self { dir: RootedPath::root(dir)?, contents: Contents::new(RootedPath::root(&contents)?) })
    }

    pub fn path(&self, name: &str) -> RootedPath {
        self.dir.join(name)
    }

    pub fn journal_file(&self) -> PathBuf {
        self.path(JOURNAL).path()
    }

    pub(super) fn open(&self, name: &str, flags: OFlags) -> io::Result<File> {
        self.path(name).open(flags | OFlags::RDWR | OFlags::CREATE, 0o600)
    }

    /// It is held until the file is closed.
    pub(in crate::history) fn lock(&self, name: &str) -> io::Result<File> {
        let file = self.open(name, OFlags::empty())?;
        file.lock()?;
        Ok(file)
    }

    pub(in crate::history) fn disk(&self) -> Disk {
        Disk::of(&self.dir.path())
    }

    /// Sets room aside while the disk has some, and gives it up once that is full.
    pub(in crate::history) fn mind_the_spare(&self) {
        let disk = self.disk();
        if disk.free < SPARE_SIZE as u64 {
            self.give_up_the_spare();
        } else if disk.has_room_for(2 * SPARE_SIZE as u64) && !self.path(SPARE).exists() {
            let _ = self.open(SPARE, OFlags::empty()).and_then(|mut file| file.write_all(&vec![0; SPARE_SIZE]));
        }
    }

    /// Whether any step is not sealed. It is so too if that cannot be told.
    pub fn has_drafts(&self) -> bool {
        !self.path("drafts").list().is_ok_and(|drafts| drafts.is_empty())
    }

    /// Returns whether that has freed anything.
    pub fn give_up_the_spare(&self) -> bool {
        self.path(SPARE).unlink().is_ok()
    }

    pub(in crate::history) fn note<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&self.path(name).read().ok()?).ok()
    }

    pub(in crate::history) fn set_note(&self, name: &str, note: &impl Serialize) -> io::Result<()> {
        self.path(name).replace(&serde_json::to_vec(note)?, 0o600)
    }

    pub(in crate::history) fn drop_note(&self, name: &str) -> io::Result<()> {
        optional(self.path(name).unlink()).map(drop)
    }

    pub fn note_prompt(&self, text: &str) -> io::Result<()> {
        let text = text.trim();
        let text = text[..text.floor_char_boundary(LONGEST_PROMPT)].to_owned();
        self.set_note("prompt", &Prompt { time: Timestamp::now(), text })
    }

    pub fn prompt(&self) -> Option<Prompt> {
        self.note("prompt")
    }

    /// Adds folders that a guard leaves on the real disk. An empty path stands for the whole worktree.
    pub fn note_bypassed(&self, folders: &[PathBuf]) -> io::Result<()> {
        let mut all = self.bypassed();
        all.retain(|(folder, _)| !folders.iter().any(|it| files::bytes(it) == folder.bytes()));
        all.extend(folders.iter().map(|folder| (folder.as_path().into(), Timestamp::now())));
        if folders.is_empty() { Ok(()) } else { self.set_note("bypassed", &all) }
    }

    /// Each with the time at which a guard last started so.
    pub fn bypassed(&self) -> Vec<(Text, Timestamp)> {
        self.note("bypassed").unwrap_or_default()
    }
}
