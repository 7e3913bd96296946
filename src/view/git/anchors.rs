//! Git outside cannot see a worker's private refs, so `git gc` would delete what only they point at. An anchor is a
//! real ref that keeps such an object, also after the worktree is removed.
//!
//! An anchor is named by its object, so it is only ever made or removed, and as a file needs no lock.

use super::locks::Locks;
use super::stack_writer::SharedStackWriter;
use crate::repo::packed::PackedRefs;
use crate::repo::refs::Refs;
use crate::repo::reftable::{Records, RefRecord, Stack, Target};
use crate::repo::{ObjectId, RefName, Repo};
use crate::sys::{Errno, RootedPath, files, is, optional};
use crate::view::layer::Layer;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const ANCHORS: &str = "refs/treeguard/anchors";
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// What becomes of the anchors that nothing in the layer needs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Spent {
    Drop,
    Keep,
}

/// The anchors of one ref, which lie in one folder.
struct Group {
    folder: String,
    wanted: BTreeSet<ObjectId>,
}

impl Group {
    fn new<'a>(folder: String, objects: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self { folder, wanted: objects.into_iter().filter_map(ObjectId::parse).filter(|id| !id.is_null()).collect() }
    }
}

pub struct Anchors {
    dir: RootedPath,
    /// Where an anchor is written before it gets its name.
    drafts: PathBuf,
    /// That of its folders. Where a group shares the repository, anyone's `git gc` must be able to pack them.
    mode: u32,
    layer: Arc<Layer>,
    refs: Arc<Refs>,
    locks: Arc<Locks>,
    stack_writer: Arc<SharedStackWriter>,
}

impl Anchors {
    pub fn new(
        repo: &Repo, shared: &RootedPath, layer: Arc<Layer>, refs: Arc<Refs>, locks: Arc<Locks>,
        stack_writer: Arc<SharedStackWriter>,
    ) -> Self {
        let mode = if repo.shared { 0o775 } else { 0o755 };
        Self {
            dir: shared.join(ANCHORS).join(&layer.id),
            drafts: repo.state_dir(),
            mode,
            layer,
            refs,
            locks,
            stack_writer,
        }
    }

    pub fn update_stash(&self) -> io::Result<()> {
        self.set(&[self.group_of_stash()?], Spent::Drop)
    }

    /// For when the worker has left. `git worktree remove` may be deleting the layer, so what that lacks is not spent.
    pub fn secure_stash(&self) -> io::Result<()> {
        self.set(&[self.group_of_stash()?], Spent::Keep)
    }

    /// With reftable, one table takes the anchors of them all.
    pub fn update<'a>(&self, names: impl IntoIterator<Item = &'a RefName>) -> io::Result<()> {
        let groups = names.into_iter().map(|name| self.group_of(name)).collect::<io::Result<Vec<_>>>()?;
        self.set(&groups, Spent::Drop)
    }

    fn group_of(&self, name: &RefName) -> io::Result<Group> {
        if name.as_bytes() == b"refs/stash" {
            return self.group_of_stash();
        }
        let folder = format!("refs/{}", files::hashed_name(name.as_bytes()));
        Ok(Group::new(folder, [self.read(name.as_path())?.trim_ascii()]))
    }

    /// One anchor for each entry.
    fn group_of_stash(&self) -> io::Result<Group> {
        let newest = self.read("refs/stash".as_ref())?;
        let log = self.read("logs/refs/stash".as_ref())?;
        let logged = log.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b' ').nth(1));
        Ok(Group::new("stash".into(), logged.chain([newest.trim_ascii()])))
    }

    /// A private ref or reflog; empty if there is none. One that cannot be read is an error, and keeps its anchors.
    fn read(&self, rel: &Path) -> io::Result<Vec<u8>> {
        match optional(self.layer.git.join(rel).read()) {
            Err(error) if is(&error, Errno::ISDIR) => Ok(Vec::new()),
            read => read.map(Option::unwrap_or_default),
        }
    }

    fn set(&self, groups: &[Group], spent: Spent) -> io::Result<()> {
        if self.refs.is_reftable() {
            return self.set_in_stack(groups, spent);
        }
        for group in groups {
            self.set_as_files(group, spent)?;
        }
        Ok(())
    }

    /// How the names of a group's anchors start.
    fn prefix(&self, group: &Group) -> String {
        format!("{ANCHORS}/{}/{}/", self.layer.id, group.folder)
    }

    fn set_as_files(&self, group: &Group, spent: Spent) -> io::Result<()> {
        let dir = self.dir.join(&group.folder);
        let wanted = &group.wanted;
        for id in wanted {
            self.add(&dir, id)?;
        }
        if spent == Spent::Keep {
            return Ok(());
        }
        self.drop_packed(&self.prefix(group), wanted)?;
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

    /// `git gc` packs the anchors like any other ref.
    fn drop_packed(&self, prefix: &str, wanted: &BTreeSet<ObjectId>) -> io::Result<()> {
        let is_spent = |name: &[u8]| {
            name.strip_prefix(prefix.as_bytes()).and_then(ObjectId::parse).is_some_and(|id| !wanted.contains(&id))
        };
        if !self.refs.packed()?.names_starting(prefix.as_bytes()).any(is_spent) {
            return Ok(());
        }
        self.locks.rewrite_shared("packed-refs", LOCK_TIMEOUT, |draft| {
            std::fs::write(draft, PackedRefs::parse(std::fs::read(draft)?)?.keeping(|name| !is_spent(name)).text())
        })
    }

    fn set_in_stack(&self, groups: &[Group], spent: Spent) -> io::Result<()> {
        let changes = |stack: &Stack| {
            let mut records = Records::default();
            let index = stack.last_index() + 1;
            for group in groups {
                let prefix = self.prefix(group);
                let mut unwanted = stack.names_starting(prefix.as_bytes());
                for id in &group.wanted {
                    let name = RefName::new(format!("{prefix}{id}"));
                    if !unwanted.remove(&name) {
                        let target = Some(Target::Object { id: id.clone(), peeled: None });
                        records.refs.insert(name, RefRecord { index, target });
                    }
                }
                if spent == Spent::Drop {
                    records.refs.extend(unwanted.into_iter().map(|name| (name, RefRecord { index, target: None })));
                }
            }
            records
        };
        if changes(&*self.refs.stack()?).is_empty() {
            Ok(())
        } else {
            self.stack_writer.publish(|stack| Ok(changes(stack)))
        }
    }

    fn add(&self, dir: &RootedPath, id: &ObjectId) -> io::Result<()> {
        let anchor = dir.join(id.as_str());
        let mut tries = 0;
        while !anchor.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(&self.drafts)?;
            writeln!(draft, "{id}")?;
            draft.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
            dir.make_dirs(self.mode)?;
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
