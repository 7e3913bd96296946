//! Puts saved content back into a worktree.

use super::{Control, Timeline, last_worker};
use crate::audit::saved::{self, Saved, Version};
use crate::audit::{self, Op};
use crate::error::{Context, Error, Result};
use crate::history::{Area, Content, Key, State, Step};
use crate::repo::{Place, Repo, Worktree};
use crate::sys::{RootedPath, files};
use crate::words::quoted;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// One path of one worktree, and what is saved of it.
pub struct SavedFile {
    repo: Repo,
    worktree: Worktree,
    rel: PathBuf,
}

impl SavedFile {
    /// Each path of the worktree that has a saved version.
    pub fn all(repo: &Repo, worktree: &Worktree) -> Result<Vec<Self>> {
        let paths = Saved::of(repo, worktree).paths().context("cannot read the saved content")?;
        Ok(paths.into_iter().map(|rel| Self { repo: repo.clone(), worktree: worktree.clone(), rel }).collect())
    }

    /// For a path in any worktree of the repository, also in one that has been removed since.
    pub fn in_any_worktree(repo: &Repo, path: &Path) -> Result<Option<Self>> {
        let known = repo.worktrees()?;
        for (top, rel) in path.ancestors().skip(1).filter_map(|top| Some((top, files::within(path, top)?))) {
            let present = known.iter().find(|worktree| worktree.path == top);
            let worktree = present.cloned().unwrap_or_else(|| Worktree { path: top.to_owned(), admin: PathBuf::new() });
            let file = Self { repo: repo.clone(), worktree, rel: rel.to_owned() };
            if present.is_some() || !file.versions()?.is_empty() {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    /// For a path in this place's worktree, or its like in main.
    pub fn in_worktree_of(Place { repo, worktree }: Place, path: &Path) -> Result<Self> {
        let worktree = worktree.ok_or_else(|| {
            Error::new("each worker has its own saved content, and this is not a worker's worktree")
                .hint("run this in the worktree, or name the file by its path there")
        })?;
        let rel =
            [Some(&worktree.path), repo.main.as_ref()].into_iter().flatten().find_map(|top| files::within(path, top));
        let rel =
            rel.ok_or_else(|| Error::new(format!("{} is not in this worktree or the main checkout", path.display())))?;
        Ok(Self { rel: rel.to_owned(), repo, worktree })
    }

    pub fn rel(&self) -> &Path {
        &self.rel
    }

    pub fn path(&self) -> PathBuf {
        self.worktree.path.join(&self.rel)
    }

    /// Oldest first, each with its number. A file with no saved version has what steps replaced or removed of it.
    pub fn versions(&self) -> Result<Vec<(usize, Version)>> {
        if super::asker::hidden(&self.repo, &self.worktree)?.covers(&self.rel) {
            return Ok(Vec::new());
        }
        let versions =
            Saved::of(&self.repo, &self.worktree).versions(&self.rel).context("cannot read the saved content")?;
        let versions = if versions.is_empty() { self.kept_by_steps()? } else { versions };
        Ok((1..).zip(versions).collect())
    }

    fn kept_by_steps(&self) -> Result<Vec<Version>> {
        if !self.worktree.admin.is_dir() {
            return Ok(Vec::new());
        }
        let (timeline, key) = (Timeline::open(&self.repo, &self.worktree)?, self.key());
        let (steps, _) = timeline.steps(0, &[])?;
        let content = Content::new(timeline.history(), &steps);
        let version = |(step, before): (&Step, &State)| {
            let file = before.file().filter(|file| file.stamp.size() > 0)?;
            let found = content.find(file).filter(|found| found.live.is_none() && file.blob.is_some())?;
            Some(Version { time: step.time, size: found.size, mode: file.mode & 0o777, file: found.path.path() })
        };
        let changes = steps.iter().flat_map(|step| step.real_changes().map(move |change| (step, change)));
        Ok(changes.filter(|(_, it)| it.key == key).filter_map(|(step, it)| version((step, &it.before))).collect())
    }

    fn key(&self) -> Key {
        Key::new(Area::Worktree, &self.rel)
    }

    /// The version of that number, or else the newest that is not `unlike`.
    pub fn choose(&self, number: Option<usize>, unlike: Option<&[u8]>) -> Result<(usize, Version)> {
        let is_wanted = |(its, version): &(usize, Version)| match number {
            Some(number) => number == *its,
            None => fs::read(&version.file).ok().as_deref() != unlike,
        };
        self.versions()?.into_iter().rfind(is_wanted).ok_or_else(|| {
            let what = number.map_or("earlier version".into(), |number| format!("version {number}"));
            Error::refusal(format!("no {what} of {} is saved", self.path().display()))
                .hint("`treeguard restore` lists the files that have a saved version, and `treeguard history` what commands changed")
        })
    }

    /// `None` if there is no file that could have been saved.
    pub fn content_now(&self) -> Option<Vec<u8>> {
        files::read_limited(&self.path(), saved::LARGEST_FILE).ok()
    }

    /// What it replaces is saved first.
    pub fn restore(&self, version: &Version) -> Result<()> {
        let put_back = || self.put_back(version).context(format_args!("cannot restore {}", self.path().display()));
        let command = format!("treeguard restore {}", quoted(&self.rel));
        // A policy that cannot be read must not stand between a person and their work.
        Timeline::open(&self.repo, &self.worktree)
            .map_or_else(|_| put_back(), |timeline| timeline.record(&command, [self.key()], put_back))
            .map_err(|error| error.hint("nothing was changed; `treeguard restore --print` gives the content"))?;
        audit::record_own_write(&self.repo, &last_worker(&self.worktree), Op::Write, &self.path())?;
        Control::of(&self.worktree).reload()
    }

    fn put_back(&self, version: &Version) -> io::Result<()> {
        let (content, file) = (fs::read(&version.file)?, RootedPath::root(&self.worktree.path)?.join(&self.rel));
        let now = file.find()?;
        if let Some(stat) = now {
            if !stat.is_file() || stat.size > saved::LARGEST_FILE {
                return Err(io::Error::other("what is there now cannot be saved first"));
            }
            Saved::of(&self.repo, &self.worktree).keep(&self.rel, &file.read()?, stat.mode)?;
        }
        file.parent().ok_or(io::ErrorKind::InvalidInput)?.make_dirs(0o777)?;
        file.replace(&content, now.map_or(version.mode, |stat| stat.mode))
    }
}
