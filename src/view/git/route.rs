//! Where each part of `.git` lies on disk.

use super::GitView;
use crate::policy::git_table::{self, Disk, MAIN_ENTRY, Side};
use crate::policy::{GitPart, Zone};
use crate::repo::Worktree;
use crate::sys::{Spot, files};
use crate::view::Tree;
use crate::view::route::{Route, Veil};
use std::ffi::OsString;
use std::io;
use std::path::Path;

impl GitView {
    /// A generated file is brought up to date on the way.
    pub fn route(&self, side: Side, rel: &Path, tree: &Tree) -> io::Result<Route> {
        use GitPart::*;
        let (part, rel) = git_table::classify(side, rel, self);
        let on = |root: &Spot| Route::plain(Zone::Git(part), rel, root.join(rel));
        let private = on(&self.layer.git);
        // Nobody else's lock is in the way of a private file.
        let over_shared =
            |veil| if private.is_lock() { private.clone() } else { private.clone().over(self.shared.join(rel), veil) };
        Ok(match part {
            Own if rel == "modules" => on(&self.own).over(self.layer.generated.join("empty"), Veil::None),
            Own | OwnHead | OwnLink => on(&self.own),
            ModulesLink => on(&self.layer.generated),
            Foreign if side == Side::Pinned => Route { top: self.entry_as_pinned(rel)?, ..private },
            Hidden | Foreign | Object | ObjectScratch | ObjectInfo | Promisor | LfsScratch | Branch | Shallow
            | Reftable => on(&self.shared),
            Frame => over_shared(Veil::None),
            Overlaid => over_shared(Veil::RemovedInGit),
            RemoteRef if self.is_own_remote(git_table::ref_name(rel))? => on(&self.shared),
            RemoteRef | OtherRef => over_shared(Veil::RemovedRef),
            PackedRefs => Route { top: self.current_packed()?, ..private },
            Config => self.update_config().map(|()| private)?,
            Exclude if !private.is_lock() => self.update_exclude(tree).map(|()| private)?,
            Exclude | Stash | Scratch => private,
        })
    }

    /// The names that a folder may hold besides those of its route's layers.
    pub fn more_names(&self, route: &Route) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        if route.git_part() == Some(GitPart::Frame) {
            names.extend(self.own.join(&route.rel).list()?.into_iter().map(|entry| entry.name));
        }
        let fixed: &[&str] = match files::bytes(&route.rel) {
            b"" => &["modules"],
            b"info" => &["exclude"],
            b"worktrees" => &[MAIN_ENTRY],
            _ if route.rel.ends_with(MAIN_ENTRY) => &["HEAD", "index"],
            _ => &[],
        };
        names.extend(fixed.iter().map(OsString::from));
        Ok(names)
    }

    /// A file of `WT/.git/worktrees`, which lists main too, and from where a relative path would lead astray.
    fn entry_as_pinned(&self, rel: &Path) -> io::Result<Spot> {
        let real = self.shared.join(rel);
        if let Some(name) = files::within(rel, &Path::new("worktrees").join(MAIN_ENTRY)) {
            let is_mains = name == "HEAD" || name == "index" || files::bytes(name).starts_with(b"sharedindex.");
            return Ok(if is_mains && self.repo.main.is_some() {
                self.shared.join(name)
            } else {
                self.layer.generated.join(MAIN_ENTRY).join(name)
            });
        }
        if rel.ends_with("gitdir")
            && real.read().is_ok_and(|path| !path.starts_with(b"/"))
            && let Some(other) = real.path().parent().and_then(Worktree::registered_at)
        {
            let copy = self.layer.generated.join(format!("gitdir-{}", files::hashed_name(files::bytes(&other.path))));
            if !copy.exists() {
                files::replace(&copy.path(), &[files::bytes(&other.path), b"/.git\n"].concat(), 0o444)?;
            }
            return Ok(copy);
        }
        Ok(real)
    }
}

impl Disk for GitView {
    fn own_admin_name(&self) -> &[u8] {
        files::bytes(self.worktree.admin_name())
    }

    fn own_has(&self, name: &Path) -> bool {
        self.own.join(name).exists()
    }

    fn shared_has(&self, rel: &Path) -> bool {
        self.shared.join(rel).exists()
    }

    fn private_has(&self, rel: &Path) -> bool {
        self.layer.git.join(rel).exists()
    }
}
