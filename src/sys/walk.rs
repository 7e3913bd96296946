//! The one way to visit all that lies beneath a folder. It follows no symlink.

use super::rooted::{DirEntry, RootedPath};
use super::{Stat, files, optional};
use rustix::fs::{FileType, OFlags};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub struct Visited<'a> {
    /// Relative to the folder at which the walk began.
    pub rel: &'a Path,
    pub entry: &'a DirEntry,
    folder: &'a File,
}

impl Visited<'_> {
    pub fn is_dir(&self) -> bool {
        self.entry.kind == FileType::Directory
    }

    pub fn stat(&self) -> io::Result<Stat> {
        Stat::at(self.folder, &self.entry.name)
    }
}

/// Whether to look into a folder that has just been visited.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Enter,
    Skip,
}

pub struct Unreadable {
    pub rel: PathBuf,
    pub cause: io::Error,
}

impl<Access> RootedPath<Access> {
    /// A folder is visited before what it holds. The walk goes on past the folders that cannot be listed, and returns them.
    pub fn walk(&self, mut visit: impl FnMut(Visited) -> Next) -> Vec<Unreadable> {
        let mut waiting = vec![PathBuf::new()];
        let mut unreadable = Vec::new();
        while let Some(within) = waiting.pop() {
            let (folder, entries) = match self.join(&within).open_and_list() {
                Ok(Some(listed)) => listed,
                Ok(None) => continue,
                Err(cause) => {
                    unreadable.push(Unreadable { rel: within, cause });
                    continue;
                }
            };
            for entry in &entries {
                let rel = files::join(&within, entry.name.as_ref());
                if visit(Visited { rel: &rel, entry, folder: &folder }) == Next::Enter
                    && entry.kind == FileType::Directory
                {
                    waiting.push(rel);
                }
            }
        }
        unreadable
    }

    fn open_and_list(&self) -> io::Result<Option<(File, Vec<DirEntry>)>> {
        let Some(folder) = optional(self.open_to_read(OFlags::PATH))? else { return Ok(None) };
        let mut entries = self.list()?;
        // The disk finds the files fastest in this order.
        entries.sort_unstable_by_key(|entry| entry.inode);
        Ok(Some((folder, entries)))
    }

    /// The relative paths of all beneath it but the folders.
    pub fn all_files(&self) -> io::Result<Vec<PathBuf>> {
        let mut found = Vec::new();
        let mut unreadable = self.walk(|visited| {
            if !visited.is_dir() {
                found.push(visited.rel.to_owned());
            }
            Next::Enter
        });
        match unreadable.pop() {
            Some(folder) => Err(folder.cause),
            None => Ok(found),
        }
    }
}

#[test]
fn a_walk_enters_only_real_folders_that_are_wanted() {
    let top = tempfile::tempdir().unwrap();
    for folder in ["a/b", "skipped/c"] {
        std::fs::create_dir_all(top.path().join(folder)).unwrap();
    }
    std::os::unix::fs::symlink("a", top.path().join("link")).unwrap();
    let mut seen = Vec::new();
    let unreadable = RootedPath::root(top.path()).unwrap().walk(|visited| {
        seen.push(visited.rel.to_str().unwrap().to_owned());
        if visited.rel == "skipped" { Next::Skip } else { Next::Enter }
    });
    seen.sort();
    assert_eq!(seen, ["a", "a/b", "link", "skipped"]);
    assert!(unreadable.is_empty());
}
