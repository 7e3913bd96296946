//! The operations of the file model, and the same as real system calls.

use super::Checkout;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Call {
    /// Makes the file, or empties it first.
    Write(String),
    Append(String),
    Truncate(usize),
    Chmod(u32),
    MakeDir,
    Symlink(String),
    /// Gives the file this name too.
    Link(PathBuf),
    Unlink,
    RemoveDir,
    Rename(PathBuf),
    Exchange(PathBuf),
    /// Keeps the file open, in the place of the one that the slot held.
    Hold {
        slot: usize,
        writable: bool,
    },
    /// Writes at the start of a held file.
    WriteHeld {
        slot: usize,
        text: String,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Item {
    File {
        text: String,
        mode: u32,
    },
    Dir {
        mode: u32,
    },
    Symlink(String),
    /// What a look found that no filesystem should show.
    Wrong(String),
}

impl Call {
    pub fn destination(&self) -> Option<&Path> {
        match self {
            Self::Link(to) | Self::Rename(to) | Self::Exchange(to) => Some(to),
            _ => None,
        }
    }
}

impl Item {
    pub fn or_wrong(found: io::Result<Self>) -> Self {
        found.unwrap_or_else(|error| Self::Wrong(error.to_string()))
    }

    /// For a file that was read, and what `stat` said of it.
    pub fn agreeing_with(self, size: u64, stat_mode: u32) -> Self {
        match &self {
            Self::File { text, mode } if (text.len() as u64, *mode) != (size, stat_mode & 0o7777) => {
                Self::Wrong(format!("stat gives size {size} and mode {stat_mode:o} for {self:?}"))
            }
            _ => self,
        }
    }
}

pub type Picture = BTreeMap<PathBuf, Item>;

#[derive(Default)]
pub struct Process {
    pub held: BTreeMap<usize, File>,
}

impl Process {
    /// An error is its errno.
    pub fn call(&mut self, top: &Path, rel: &Path, call: &Call) -> Result<(), i32> {
        let (path, mut options) = (top.join(rel), File::options());
        options.custom_flags(libc::O_NOFOLLOW);
        let put = |mut file: File, text: &str| file.write_all(text.as_bytes());
        let done = match call {
            Call::Write(text) => {
                options.write(true).create(true).truncate(true).open(path).and_then(|file| put(file, text))
            }
            Call::Append(text) => options.append(true).open(path).and_then(|file| put(file, text)),
            Call::Truncate(size) => options.write(true).open(path).and_then(|file| file.set_len(*size as u64)),
            Call::Chmod(mode) => fs::set_permissions(path, Permissions::from_mode(*mode)),
            Call::MakeDir => fs::create_dir(path),
            Call::Symlink(target) => symlink(target, path),
            Call::Link(to) => fs::hard_link(path, top.join(to)),
            Call::Unlink => fs::remove_file(path),
            Call::RemoveDir => fs::remove_dir(path),
            Call::Rename(to) => fs::rename(path, top.join(to)),
            Call::Exchange(to) => {
                renameat_with(CWD, path, CWD, top.join(to), RenameFlags::EXCHANGE).map_err(Into::into)
            }
            Call::Hold { slot, writable } => {
                options.read(true).write(*writable).open(path).map(|file| drop(self.held.insert(*slot, file)))
            }
            Call::WriteHeld { slot, text } => self.held[slot].write_all_at(text.as_bytes(), 0),
        };
        done.map_err(|error| error.raw_os_error().unwrap())
    }

    /// Each held file, under the number of its slot.
    pub fn look_at_held(&self) -> Picture {
        self.held.iter().map(|(slot, file)| (slot.to_string().into(), Item::or_wrong(content_of(file)))).collect()
    }
}

/// A checkout, by system calls.
impl Checkout for Path {
    fn item(&self, rel: &Path) -> io::Result<Item> {
        let path = self.join(rel);
        let stat = path.symlink_metadata()?;
        if stat.is_dir() {
            return Ok(Item::Dir { mode: stat.mode() & 0o7777 });
        }
        if stat.is_symlink() {
            return Ok(Item::Symlink(fs::read_link(path)?.display().to_string()));
        }
        let read = File::open(path).and_then(|file| content_of(&file)).map_err(io::Error::other)?;
        Ok(read.agreeing_with(stat.len(), stat.mode()))
    }

    fn names(&self, dir: &Path) -> Vec<String> {
        let entries = fs::read_dir(self.join(dir)).into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
    }
}

fn content_of(file: &File) -> io::Result<Item> {
    let mut buffer = [0; 4096];
    let length = file.read_at(&mut buffer, 0)?;
    Ok(Item::File { text: String::from_utf8_lossy(&buffer[..length]).into(), mode: file.metadata()?.mode() & 0o7777 })
}
