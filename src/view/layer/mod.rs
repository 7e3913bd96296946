//! The private layer on disk: a worker's own copies of shared things, and its record of what it removed.

mod journal;
pub mod upgrade;

pub use journal::Journal;

use crate::error::{Context, Error, Result};
use crate::repo::Worktree;
use crate::sys::spot::optional;
use crate::sys::{Spot, copy, files};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub const FORMAT: u32 = 2;

pub struct Layer {
    /// Names this layer's anchors. A worktree that is removed and added again gets another.
    pub id: String,
    format: u32,
    /// Copies of files that the worktree reaches through a symlink to main, by their path in the checkout.
    pub files: Spot,
    /// Copies from private folders, by their absolute path.
    pub outside: Spot,
    pub git: Spot,
    /// What can be made again from the repository.
    pub generated: Spot,
    /// Removed paths: relative ones lay behind such a symlink, absolute ones lay in a private folder.
    pub removed: Journal,
    pub removed_in_git: Journal,
    /// Main's files that no longer show at main's path, since the worker deleted or replaced them.
    pub hidden: Journal,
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

    /// Opens the layer, and makes it if there is none.
    pub fn open(worktree: &Worktree) -> Result<Self> {
        worktree.make_state_dir()?;
        let dir = Self::dir(worktree);
        let step = format!("cannot open the private layer in {}", dir.display());
        if !dir.join("format").exists() {
            create(&dir).context(&step)?;
        }
        let (format, id) = read_format(&dir).context(&step)?;
        if format > FORMAT {
            return Err(
                Error::new(format!("{step}: its format {format} is from a newer treeguard")).hint("upgrade treeguard")
            );
        }
        let open = || {
            let root = Spot::root(&dir)?;
            let folder = |name: &str| root.join(name).make_dirs(0o755).map(|()| root.join(name));
            let journal = |name: &str| Journal::open(dir.join(name).with_extension("journal"));
            io::Result::Ok(Self {
                id,
                format,
                files: folder("files")?,
                outside: folder("outside")?,
                git: folder("git")?,
                generated: folder("generated")?,
                removed: journal("removed")?,
                removed_in_git: journal("removed-in-git")?,
                hidden: journal("hidden")?,
                branches: journal("branches")?,
                remotes: journal("remotes")?,
                locks: journal("locks")?,
            })
        };
        open().context(&step)
    }

    /// Takes up what `treeguard private` changed.
    pub fn reload(&self) -> io::Result<()> {
        [&self.removed, &self.removed_in_git, &self.hidden, &self.remotes]
            .iter()
            .try_for_each(|journal| journal.reload())
    }

    /// Whether it still holds the changes to all inherited files.
    pub fn is_old(&self) -> bool {
        self.format < FORMAT
    }

    pub fn outside_copy(&self, absolute: &Path) -> Spot {
        self.outside.join(absolute.strip_prefix("/").unwrap_or(absolute))
    }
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
    match file.persist_noclobber(dir.join("format")) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}
