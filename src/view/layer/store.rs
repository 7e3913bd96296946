//! The layer's folders and journals.

use super::{Journal, WriterLock};
use crate::error::{Context, Error, Result};
use crate::repo::Worktree;
use crate::sys::{Errno, RootedPath, copy, fail, files, optional};
use serde::{Deserialize, Serialize};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const FORMAT: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PrivateArea {
    /// The path is relative to the worktree.
    Inherited,
    /// The path is absolute.
    Outside,
    /// The path is relative to `.git`.
    Git,
}

pub struct Layer {
    /// Names this layer's anchors. A worktree that is removed and added again gets another.
    pub id: String,
    /// Copies of files that the worktree reaches through a symlink to main, by their path in the checkout.
    pub files: RootedPath,
    /// Copies from private folders, by their absolute path.
    pub outside: RootedPath,
    pub git: RootedPath,
    /// What can be made again from the repository.
    pub generated: RootedPath,
    /// Removed paths: relative ones lay behind such a symlink, absolute ones lay in a private folder.
    pub removed: Journal,
    pub removed_in_git: Journal,
    /// Main's files that no longer show at main's path, since the worker deleted or replaced them.
    pub hidden_at_main: Journal,
    pub branches: Journal,
    /// For each private remote ref, what the shared one was when the worker moved it.
    pub remotes: Journal,
    /// The git locks that the worker holds, each with its file's identity.
    pub locks: Journal,
}

impl Layer {
    pub fn dir(worktree: &Worktree) -> PathBuf {
        worktree.state_dir().join("layer")
    }

    /// Opens the layer for its one writer, and makes it if there is none.
    pub fn open(worktree: &Worktree, _: &WriterLock) -> Result<Self> {
        let dir = Self::dir(worktree);
        let make = || {
            if !dir.join("format").exists() {
                create(&dir)?;
            }
            let root = RootedPath::root(&dir)?;
            for name in &["files", "outside", "git", "generated"] {
                root.join(name).make_dirs(0o755)?;
            }
            io::Result::Ok((root, read_format(&dir)?))
        };
        let (root, format) = make().context(cannot_open(&dir))?;
        Self::load(&root, format, Journal::open)
    }

    /// The layer as it is now, for a command that only looks. Nothing is made, and its journals refuse changes.
    pub fn read(worktree: &Worktree) -> Result<Self> {
        let dir = Self::dir(worktree);
        let records = Some(worktree.state_dir()).filter(|records| records.is_dir());
        let root = RootedPath::root(records.as_ref().unwrap_or(&worktree.admin)).context(cannot_open(&dir))?;
        let format = if dir.join("format").exists() { read_format(&dir) } else { Ok((FORMAT, String::new())) };
        Self::load(&root.join("layer"), format.context(cannot_open(&dir))?, Journal::read)
    }

    fn load(root: &RootedPath, (format, id): (u32, String), open: fn(PathBuf) -> io::Result<Journal>) -> Result<Self> {
        let step = cannot_open(&root.path());
        if format > FORMAT {
            let newer = Error::new(format!("{step}: its format {format} is from a newer treeguard"));
            return Err(newer.hint("upgrade treeguard"));
        }
        let journal = |name: &str| open(root.join(name).path().with_extension("journal")).context(&step);
        Ok(Self {
            id,
            files: root.join("files"),
            outside: root.join("outside"),
            git: root.join("git"),
            generated: root.join("generated"),
            removed: journal("removed")?,
            removed_in_git: journal("removed-in-git")?,
            hidden_at_main: journal("hidden")?,
            branches: journal("branches")?,
            remotes: journal("remotes")?,
            locks: journal("locks")?,
        })
    }

    pub fn outside_copy(&self, absolute: &Path) -> RootedPath {
        self.outside.join(absolute.strip_prefix("/").unwrap_or(absolute))
    }

    /// Forgets what it has at and beneath a path, so that the shared files show again.
    pub fn discard(&self, area: PrivateArea, path: &Path) -> io::Result<()> {
        if files::bytes(path).is_empty() {
            return fail(Errno::INVAL);
        }
        let (copies, journals) = match area {
            PrivateArea::Inherited => (vec![self.files.join(path)], vec![&self.removed, &self.hidden_at_main]),
            PrivateArea::Outside => (vec![self.outside_copy(path)], vec![&self.removed]),
            PrivateArea::Git => {
                (vec![self.git.join(path), self.git.join("logs").join(path)], vec![&self.removed_in_git, &self.remotes])
            }
        };
        for copy in &copies {
            copy.remove_all()?;
        }
        for journal in &journals {
            journal.uncover(path)?;
        }
        Ok(())
    }
}

fn cannot_open(dir: &Path) -> String {
    format!("cannot open the private layer in {}", dir.display())
}

/// The file `format` holds the format's version and the layer's ID.
pub fn read_format(dir: &Path) -> io::Result<(u32, String)> {
    let text = optional(fs::read_to_string(dir.join("format")))?.unwrap_or_default();
    let mut words = text.split_whitespace();
    let read = words.next().and_then(|format| format.parse().ok()).zip(words.next().map(String::from));
    read.ok_or_else(|| io::Error::other("its file `format` is damaged"))
}

fn create(dir: &Path) -> io::Result<()> {
    files::make_private_dir(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    writeln!(file, "{FORMAT} {}", copy::random_name()?)?;
    file.persist(dir.join("format"))?;
    Ok(())
}
