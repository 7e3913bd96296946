//! Where each part of `.git` lies on disk.

use super::config::ConfigFile;
use super::exclude::ExcludeFile;
use super::folded::FoldedRefs;
use super::made::MadeWorktrees;
use super::packed::PackedView;
use super::pinned::WorktreeList;
use super::private_refs::PrivateRefs;
use super::reftable::StackView;
use crate::policy::git_table::{self, Disk, DotGitPath, MAIN_ENTRY};
use crate::policy::{GitPart, Zone};
use crate::repo::{RefName, Worktree};
use crate::sys::{ReadPath, files};
use crate::view::route::{Located, LowerRule, Route};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::sync::Arc;

pub struct GitRouter {
    pub(super) worktree: Worktree,
    pub(super) is_main: bool,
    pub(super) made: Arc<MadeWorktrees>,
    pub(super) folded: Arc<FoldedRefs>,
    /// `None` unless the repository uses reftable.
    pub(super) stack: Option<Arc<StackView>>,
    /// The git folder that all checkouts share, the worktree's own, and the private layer's.
    pub(super) shared: ReadPath,
    pub(super) own: ReadPath,
    pub(super) private: ReadPath,
    pub(super) generated: ReadPath,
    pub(super) refs: Arc<PrivateRefs>,
    pub(super) packed: Arc<PackedView>,
    pub(super) config: Arc<ConfigFile>,
    pub(super) exclude: Arc<ExcludeFile>,
    pub(super) pinned_list: WorktreeList,
}

impl GitRouter {
    /// What the shared git folder's own path is to this guard.
    pub fn shared_path(&self) -> DotGitPath {
        if self.is_main { DotGitPath::Main } else { DotGitPath::Shared }
    }

    pub fn route(&self, by: DotGitPath, rel: &Path) -> io::Result<Route> {
        use GitPart::*;
        let (part, rel) = git_table::classify(by, rel, self);
        let on = |root: &ReadPath| Route::new(Zone::Git(part), rel, root.join(rel));
        let private = on(&self.private);
        let is_lock = private.is_lock();
        Ok(match part {
            MadeLink => Route { upper: self.made.note(admin_in(rel), "gitdir"), ..private },
            MainsRefs => on(&self.shared),
            _ if self.is_main => on(&self.shared),
            Own if rel == "modules" => on(&self.own).over(self.generated.join("empty"), LowerRule::Always),
            Own | OwnHead | OwnLink => on(&self.own),
            ModulesLink => on(&self.generated),
            Foreign if by == DotGitPath::Pinned => Route { upper: self.pinned_list.file(rel)?, ..private },
            Hidden | Foreign | Object | ObjectScratch | ObjectInfo | Promisor | LfsScratch | Branch | Shallow
            | MadeFolder | Made => on(&self.shared),
            TableList => match &self.stack {
                Some(stack) => Route { upper: stack.current()?.list.clone(), ..private },
                None => private,
            },
            // Each table seems to be locked, so git does not try to compact the stack.
            Table => match self.stack.as_ref().and_then(|stack| stack.table(table_in(rel))) {
                Some(table) => private.over(table, LowerRule::Always),
                None => private,
            },
            RemoteRef if self.folded.hides(&RefName::new(files::bytes(rel))) => {
                Route { upper_is_outdated: true, ..private }
            }
            RemoteRef if self.refs.is_real_remote(&RefName::of_file(rel))? => on(&self.shared),
            // Nobody else's lock is in the way of a private file.
            _ if is_lock => private,
            Frame => private.over(self.shared.join(rel), LowerRule::Always),
            Overlaid => private.over(self.shared.join(rel), LowerRule::UntilRemovedInGit),
            RemoteRef if self.refs.is_superseded(&RefName::of_file(rel))? => {
                private.superseded_by(Some(self.shared.join(rel)), LowerRule::UntilRefRemoved)
            }
            RemoteRef | OtherRef => private.over(self.shared.join(rel), LowerRule::UntilRefRemoved),
            PackedRefs => Route { upper: self.packed.file()?, ..private },
            Config => private.superseded_by(self.config.newer()?, LowerRule::Always),
            Exclude => private.superseded_by(self.exclude.newer()?, LowerRule::Always),
            Stash | Scratch => private,
        })
    }

    /// The names that a folder may hold besides those of its route's layers.
    pub fn more_names(&self, route: &Route) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        if let Some(stack) = self
            .stack
            .as_ref()
            .filter(|_| route.git_part() == Some(GitPart::Frame) && route.rel == Path::new("reftable"))
        {
            names.extend(stack.current()?.stack.0.iter().map(|table| OsString::from(&table.name)));
        } else if route.git_part() == Some(GitPart::Frame) {
            names.extend(self.own.join(&route.rel).list()?.into_iter().map(|entry| entry.name));
        }
        let fixed: &[&str] = match files::bytes(&route.rel) {
            b"" => &["modules", "config"],
            b"info" => &["exclude"],
            b"worktrees" => &[MAIN_ENTRY],
            _ if route.rel.ends_with(MAIN_ENTRY) => &["HEAD", "index"],
            _ => &[],
        };
        names.extend(fixed.iter().map(OsString::from));
        Ok(names)
    }

    /// The route of a path that lands at `real`, if that is the `.git` of a worktree that the worker made.
    pub fn made_gitfile(&self, real: &Path) -> Option<Route> {
        let admin = self.made.with_gitfile(real)?;
        let rel = Path::new("worktrees").join(&admin).join("gitfile");
        Some(Route::new(Zone::Git(GitPart::MadeLink), rel, self.made.note(&admin, "gitfile")))
    }
}

/// `NAME` for a path in `worktrees/NAME`.
pub(super) fn admin_in(rel: &Path) -> &OsStr {
    rel.iter().nth(1).unwrap_or_default()
}

/// The name of the table that a path is, or is the lock of.
fn table_in(rel: &Path) -> &[u8] {
    let name = files::bytes(rel.file_name().unwrap_or_default());
    name.strip_suffix(b".lock").unwrap_or(name)
}

impl Disk for GitRouter {
    fn is_made(&self, admin: &[u8]) -> bool {
        self.made.is_made(files::path(admin).as_os_str())
    }

    fn is_reftable(&self) -> bool {
        self.stack.is_some()
    }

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
        self.private.join(rel).exists()
    }
}

/// Whether git cannot be misled by a view of this file that is a moment old. It can by one of a ref, an index or a lock.
pub fn is_steady(part: GitPart, at: &Located) -> bool {
    let rel = &at.route.rel;
    match part {
        GitPart::Frame | GitPart::Object => true,
        GitPart::ObjectScratch | GitPart::ObjectInfo => {
            at.is_dir() && rel.iter().count() == 2 && files::bytes(rel).len() <= "objects/pack".len()
        }
        GitPart::OwnLink => at.is_dir(),
        // Git looks for each remote ref's file, through all its folders. A ref never takes the place of a remote's
        // folder, and only the guard changes the layer's.
        GitPart::RemoteRef => at.is_dir() && rel.starts_with("refs") && (at.in_upper || rel.iter().count() <= 3),
        // The folders of a submodule's repository, but for those whose mere presence tells git something.
        GitPart::Own => {
            let is_state = |name: &OsStr| files::bytes(name).starts_with(b"rebase-") || name == "sequencer";
            at.is_dir() && rel.starts_with("modules") && !rel.iter().any(is_state)
        }
        _ => false,
    }
}
