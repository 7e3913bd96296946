//! Puts the parts of `.git` together.

use super::anchors::Anchors;
use super::bookkeeper::Bookkeeper;
use super::branches::Branches;
use super::config::{self, ConfigFile};
use super::exclude::ExcludeFile;
use super::generated::Generated;
use super::locks::Locks;
use super::packed::PackedView;
use super::private_refs::PrivateRefs;
use super::readers::Readers;
use super::router::GitRouter;
use crate::error::{Context, Result};
use crate::policy::Settings;
use crate::repo::refs::Refs;
use crate::repo::{Repo, Worktree};
use crate::sys::{RootedPath, files};
use crate::view::inherited::Inherited;
use crate::view::layer::Layer;
use std::path::Path;
use std::sync::Arc;

pub struct GitParts {
    pub router: Arc<GitRouter>,
    pub bookkeeper: Arc<Bookkeeper>,
    pub branches: Arc<Branches>,
    pub refs: Arc<PrivateRefs>,
    pub locks: Arc<Locks>,
    pub packed: Arc<PackedView>,
    pub readers: Arc<Readers>,
}

impl GitParts {
    pub fn open(
        repo: &Repo, worktree: &Worktree, settings: &Settings, layer: &Arc<Layer>, inherited: Option<Arc<Inherited>>,
    ) -> Result<Self> {
        let root = |path: &Path| RootedPath::root(path).context(format_args!("cannot open {}", path.display()));
        let (shared, own) = (root(&repo.common)?, root(&worktree.admin)?.read_only());
        let shared_refs = Arc::new(Refs::new(shared.read_only()));
        let locks = Arc::new(Locks::new(repo, shared.clone(), layer.clone()));
        let anchors = Arc::new(Anchors::new(repo, &shared, layer.clone()));
        let branches = Branches::new(repo, own.clone(), &settings.own, layer.clone(), shared_refs.clone())?;
        let branches = Arc::new(branches);
        let refs =
            PrivateRefs::new(layer.clone(), shared_refs.clone(), branches.clone(), locks.clone(), anchors.clone());
        let refs = Arc::new(refs);
        let packed = Arc::new(PackedView::new(repo, layer.clone(), shared_refs, refs.clone(), locks.clone()));
        let config = Arc::new(ConfigFile::open(repo, worktree, layer, branches.clone(), locks.clone())?);
        let exclude = Arc::new(ExcludeFile::new(repo, layer, inherited));
        let readers = Arc::new(Readers::new(packed.clone(), refs.clone()));
        let generated = (packed.clone(), config, exclude);
        let router =
            Arc::new(GitRouter::new(repo, worktree, (shared.read_only(), own), layer, refs.clone(), generated.clone()));
        let records = (anchors, branches.clone(), refs.clone(), locks.clone(), readers.clone());
        let bookkeeper = Arc::new(Bookkeeper::new(repo, worktree, layer.clone(), records, generated));
        Ok(Self { router, bookkeeper, branches, refs, locks, packed, readers })
    }
}

/// Whether a file in the layer's git folder holds something of the worker's, and is not mere bookkeeping.
pub fn is_workers_own(layer: &Layer, rel: &Path) -> bool {
    match files::bytes(rel) {
        // One that cannot be parsed was edited by hand.
        b"config" => !config::own_changes(&Generated::new(layer, "config")).is_ok_and(|changes| changes.is_empty()),
        b"info/exclude" => Generated::new(layer, "info/exclude").is_edited(),
        name => !name.starts_with(b"logs/") && !name.ends_with(b".lock"),
    }
}
