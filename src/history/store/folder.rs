//! The store's files, and the locks by which a guard and any number of commands share them.

use super::lines;
use crate::history::state::Blob;
use crate::history::step::{Prompt, Step};
use crate::history::text::Text;
use crate::repo::{Repo, Worktree};
use crate::sys::{Errno, RootedPath, Stat, copy, files, optional};
use jiff::Timestamp;
use rustix::fs::OFlags;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// A later format gets another folder.
const FOLDER: &str = "treeguard/history/v1";
const LINK: &str = "history";
pub(super) const STEPS: &str = "steps";
const LONGEST_PROMPT: usize = 200;

pub struct Store(RootedPath);

/// A line of the list of steps that cannot be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Damage {
    pub line: usize,
    /// The step before it, and so the one that it most likely follows.
    pub after: u64,
}

impl Store {
    /// It lies outside the worktree's own git folder, since a step may be sealed while `git worktree remove` deletes
    /// that. A link there names it, so a worktree keeps its history when it moves, and a new one starts afresh.
    pub fn of(repo: &Repo, worktree: &Worktree) -> io::Result<Self> {
        let link = worktree.make_state_dir()?.join(LINK);
        let name = link.read_link().or_else(|_| {
            let made = std::os::unix::fs::symlink(copy::random_name()?, &link);
            link.read_link().or_else(|error| made.and(Err(error)))
        })?;
        Ok(Self(RootedPath::root(&repo.common)?.join(FOLDER).join(name.file_name().ok_or(Errno::INVAL)?)))
    }

    /// The histories of worktrees that have gone.
    pub fn orphans(repo: &Repo) -> io::Result<Vec<PathBuf>> {
        // They are listed first, so that one that is made just now is not taken for dead.
        let mut all = files::children(&repo.common.join(FOLDER))?;
        all.retain(|folder| !files::is_closed(folder));
        let admins = files::children(&repo.common.join("worktrees"))?;
        let worktrees = admins.into_iter().map(|admin| Worktree { path: PathBuf::new(), admin });
        for worktree in worktrees.filter(|worktree| !worktree.is_another_users()) {
            let name = optional(worktree.state_dir().join(LINK).read_link())?;
            all.retain(|folder| folder.file_name() != name.as_deref().and_then(|name| name.file_name()));
        }
        Ok(all)
    }

    pub fn delete_orphans(repo: &Repo) -> io::Result<()> {
        Self::orphans(repo)?.iter().try_for_each(|folder| files::remove_tree(folder))
    }

    pub fn path(&self, name: &str) -> RootedPath {
        self.0.join(name)
    }

    pub fn blob(&self, Blob(step, id): Blob) -> RootedPath {
        self.0.join(format!("kept/{step}/{id}"))
    }

    pub(in crate::history) fn kept_by(&self, step: u64) -> RootedPath {
        self.0.join(format!("kept/{step}"))
    }

    pub(super) fn open(&self, name: &str, flags: OFlags) -> io::Result<File> {
        let open = || self.path(name).open(flags | OFlags::RDWR | OFlags::CREATE, 0o600);
        open().or_else(|_| self.path("drafts").make_dirs(0o700).and_then(|()| open()))
    }

    /// It is held until the file is closed.
    pub(in crate::history) fn lock(&self, name: &str) -> io::Result<File> {
        let file = self.open(name, OFlags::empty())?;
        file.lock().map(|()| file)
    }

    /// The next number, with its locked draft.
    pub(in crate::history) fn begin(&self) -> io::Result<(u64, File)> {
        let (counter, mut text) = (self.lock("next")?, [0; 20]);
        let read = counter.read_exact_at(&mut text, 0).ok().and_then(|()| str::from_utf8(&text).ok()?.parse().ok());
        let number =
            read.filter(|&number| number < u64::MAX).map_or_else(|| self.highest_number().map(|it| it + 1), Ok)?;
        counter.write_all_at(format!("{:020}", number + 1).as_bytes(), 0)?;
        let draft = self.open(&format!("drafts/{number}"), OFlags::EXCL | OFlags::APPEND)?;
        draft.lock().map(|()| (number, draft))
    }

    fn highest_number(&self) -> io::Result<u64> {
        let mut highest = self.numbers_in("drafts")?.into_iter().chain(self.numbers_in("kept")?).max().unwrap_or(0);
        self.each_line(|line| {
            highest = highest.max(lines::decode::<Step>(line).map_or(0, |step| step.number));
            Ok(())
        })?;
        Ok(highest)
    }

    pub(super) fn numbers_in(&self, folder: &str) -> io::Result<Vec<u64>> {
        let names = self.path(folder).list()?;
        let mut numbers = Vec::from_iter(names.iter().filter_map(|entry| entry.name.to_str()?.parse().ok()));
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The numbers of the steps that are not sealed. Each draft has been locked by whoever began it.
    pub fn drafts(&self) -> io::Result<Vec<u64>> {
        if self.numbers_in("drafts")?.is_empty() {
            return Ok(Vec::new());
        }
        let _no_beginning = self.lock("next")?;
        self.numbers_in("drafts")
    }

    pub(in crate::history) fn draft(&self, number: u64) -> RootedPath {
        self.path(&format!("drafts/{number}"))
    }

    /// The caller holds the lock of `usage`.
    pub(super) fn append(&self, line: &[u8]) -> io::Result<()> {
        let (mut file, mut last) = (self.open(STEPS, OFlags::APPEND)?, [b'\n']);
        let size = Stat::of(&file)?.size;
        file.read_at(&mut last, size.saturating_sub(1))?;
        if last != *b"\n" {
            file.write_all(b"\n")?;
        }
        file.write_all(line).inspect_err(|_| drop(file.set_len(size)))
    }

    pub(super) fn each_line(&self, visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        optional(self.path(STEPS).open_to_read(OFlags::empty()))?.map_or(Ok(()), |file| lines::each(file, visit))
    }

    /// The sealed steps from that number on, in their order, and the lines among them that cannot be read.
    pub fn steps(&self, first: u64) -> io::Result<(Vec<Step>, Vec<Damage>)> {
        let (mut steps, mut damage, mut count) = (Vec::<Step>::new(), Vec::new(), 0);
        self.each_line(|line| {
            count += 1;
            if lines::number_of(line).is_none_or(|number| number >= first) {
                match lines::decode(line) {
                    Some(step) => steps.push(step),
                    None => damage.push(Damage { line: count, after: steps.last().map_or(0, |step| step.number) }),
                }
            }
            Ok(())
        })?;
        steps.sort_by_key(|step| step.number);
        Ok((steps, damage))
    }

    /// The step that was sealed last.
    pub(in crate::history) fn latest(&self) -> io::Result<Option<Step>> {
        let mut last = Vec::new();
        self.each_line(|line| {
            line.clone_into(&mut last);
            Ok(())
        })?;
        Ok(lines::decode(&last))
    }

    /// Where the sealed steps lie, for a message.
    pub fn steps_file(&self) -> PathBuf {
        self.path(STEPS).path()
    }

    pub(in crate::history) fn note<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&self.path(name).read().ok()?).ok()
    }

    pub(in crate::history) fn set_note(&self, name: &str, note: &impl Serialize) -> io::Result<()> {
        self.0.make_dirs(0o700)?;
        self.path(name).replace(&serde_json::to_vec(note)?, 0o600)
    }

    pub fn note_prompt(&self, text: &str) -> io::Result<()> {
        let text = text.trim();
        let text = text[..text.floor_char_boundary(LONGEST_PROMPT)].to_owned();
        self.set_note("prompt", &Prompt { time: Timestamp::now(), text })
    }

    pub fn prompt(&self) -> Option<Prompt> {
        self.note("prompt")
    }

    /// Adds folders that a workspace leaves on the real disk. An empty path stands for the whole worktree.
    pub fn note_bypassed(&self, folders: &[PathBuf]) -> io::Result<()> {
        let mut all = self.bypassed();
        all.retain(|(folder, _)| !folders.iter().any(|it| files::bytes(it) == folder.bytes()));
        all.extend(folders.iter().map(|folder| (folder.as_path().into(), Timestamp::now())));
        if folders.is_empty() { Ok(()) } else { self.set_note("bypassed", &all) }
    }

    /// Each with the time at which a workspace last started so.
    pub fn bypassed(&self) -> Vec<(Text, Timestamp)> {
        self.note("bypassed").unwrap_or_default()
    }
}
