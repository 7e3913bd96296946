//! Git outside cannot see a worker's private refs, so `git gc` would delete what only they point at. An anchor is a
//! real ref that keeps such an object, also after the worktree is removed.
//!
//! An anchor is named by its object, so it is only ever made or removed, and needs no lock.

use crate::repo::{ObjectId, RefName, Repo};
use crate::sys::{Errno, RootedPath, files, is, optional};
use crate::view::layer::Layer;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Anchors {
    dir: RootedPath,
    /// Where an anchor is written before it gets its name.
    drafts: PathBuf,
    layer: Arc<Layer>,
}

impl Anchors {
    pub fn new(repo: &Repo, shared: &RootedPath, layer: Arc<Layer>) -> Self {
        Self { dir: shared.join("refs/treeguard/anchors").join(&layer.id), drafts: repo.state_dir(), layer }
    }

    /// One anchor for each entry.
    pub fn update_stash(&self) -> io::Result<()> {
        let (newest, log) = (self.read("refs/stash".as_ref())?, self.read("logs/refs/stash".as_ref())?);
        let logged = log.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b' ').nth(1));
        self.set("stash", logged.chain([newest.trim_ascii()]))
    }

    pub fn update_ref(&self, name: &RefName) -> io::Result<()> {
        self.set(&format!("refs/{}", files::hashed_name(name.as_bytes())), [self.read(name.as_path())?.trim_ascii()])
    }

    /// A private ref or reflog; empty if there is none. One that cannot be read is an error, and keeps its anchors.
    fn read(&self, rel: &Path) -> io::Result<Vec<u8>> {
        match optional(self.layer.git.join(rel).read()) {
            Err(error) if is(&error, Errno::ISDIR) => Ok(Vec::new()),
            read => read.map(Option::unwrap_or_default),
        }
    }

    /// Makes a group hold anchors of these objects, and no others.
    fn set<'a>(&self, group: &str, objects: impl IntoIterator<Item = &'a [u8]>) -> io::Result<()> {
        let dir = self.dir.join(group);
        let wanted: BTreeSet<_> = objects.into_iter().filter_map(ObjectId::parse).filter(|id| !id.is_null()).collect();
        wanted.iter().try_for_each(|id| self.add(&dir, id))?;
        for entry in dir.list()? {
            if ObjectId::parse(files::bytes(&entry.name)).is_some_and(|id| !wanted.contains(&id)) {
                optional(dir.join(&entry.name).unlink())?;
            }
        }
        if wanted.is_empty() {
            let _ = dir.remove_dir();
        }
        Ok(())
    }

    fn add(&self, dir: &RootedPath, id: &ObjectId) -> io::Result<()> {
        let (anchor, mut tries) = (dir.join(id.as_str()), 0);
        while !anchor.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(&self.drafts)?;
            writeln!(draft, "{id}")?;
            draft.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
            dir.make_dirs(0o755)?;
            match draft.persist(anchor.path()) {
                // `git pack-refs` has just pruned the empty folder.
                Err(failed) if is(&failed.error, Errno::NOENT) && tries < 5 => tries += 1,
                Err(failed) => return Err(failed.error),
                Ok(_) => break,
            }
        }
        Ok(())
    }
}
