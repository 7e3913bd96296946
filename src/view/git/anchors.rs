//! Real refs that keep what private refs point at from `git gc`, and from the worktree's removal.
//!
//! An anchor is named by its object, so it is only ever made or removed, and needs no lock.

use super::GitView;
use crate::repo::packed::is_oid;
use crate::sys::spot::optional;
use crate::sys::{Errno, files, is};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;

impl GitView {
    /// One anchor for each entry.
    pub(super) fn anchor_stash(&self) -> io::Result<()> {
        let read = |name: &str| optional(self.layer.git.join(name).read()).map(Option::unwrap_or_default);
        let (top, log) = (read("refs/stash")?, read("logs/refs/stash")?);
        let logged = log.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b' ').nth(1));
        self.anchor("stash", logged.chain([top.trim_ascii()]))
    }

    pub(super) fn anchor_ref(&self, reference: &[u8]) -> io::Result<()> {
        let value = self.layer.git.join(files::path(reference)).read().unwrap_or_default();
        self.anchor(&format!("refs/{}", files::hashed_name(reference)), [value.trim_ascii()])
    }

    /// Makes a group hold anchors of these objects, and no others.
    fn anchor<'a>(&self, group: &str, objects: impl IntoIterator<Item = &'a [u8]>) -> io::Result<()> {
        let dir = self.shared.join("refs/treeguard/anchors").join(&self.layer.id).join(group);
        let wanted: BTreeSet<_> =
            objects.into_iter().filter(|oid| is_oid(oid) && oid.iter().any(|&digit| digit != b'0')).collect();
        for oid in &wanted {
            let anchor = dir.join(files::path(oid));
            let mut tries = 0;
            while !anchor.exists() {
                let mut draft = tempfile::NamedTempFile::new_in(self.repo.state_dir())?;
                draft.write_all(&[oid, &b"\n"[..]].concat())?;
                draft.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
                dir.make_dirs(0o755)?;
                match draft.persist(anchor.path()) {
                    // `git pack-refs` has just pruned the empty folder.
                    Err(failed) if is(&failed.error, Errno::NOENT) && tries < 5 => tries += 1,
                    Err(failed) => return Err(failed.error),
                    Ok(_) => break,
                }
            }
        }
        for entry in dir.list()? {
            let name = files::bytes(&entry.name);
            if is_oid(name) && !wanted.contains(name) {
                optional(dir.join(&entry.name).unlink())?;
            }
        }
        if wanted.is_empty() {
            let _ = dir.remove_dir();
        }
        Ok(())
    }
}
