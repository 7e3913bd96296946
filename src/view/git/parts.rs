//! Owns the state behind the worker's `.git`, and lends it to the parts that have none of their own.

use super::anchors::Anchors;
use super::branches::Branches;
use super::config::{self, ConfigFile};
use super::exclude::ExcludeFile;
use super::folded::FoldedRefs;
use super::generated::Generated;
use super::intent::RecursiveRemovals;
use super::locks::Locks;
use super::made::MadeWorktrees;
use super::mains_values::MainsValues;
use super::packed::PackedView;
use super::pinned::WorktreeList;
use super::private_refs::PrivateRefs;
use super::pushes::Pushes;
use super::readers::Readers;
use super::records::GitRecords;
use super::reftable::{PrivateStore, StackView, Transactions};
use super::router::GitRouter;
use super::stack_writer::SharedStackWriter;
use super::state_writer::GitStateWriter;
use super::values::GitStateReader;
use crate::error::{Context, Result};
use crate::policy::Settings;
use crate::repo::includes::ConfigOutside;
use crate::repo::refs::Refs;
use crate::repo::{Repo, Worktree};
use crate::sys::{RootedPath, files};
use crate::view::inherited::Inherited;
use crate::view::layer::Layer;
use std::path::Path;
use std::sync::Arc;

pub struct GitParts {
    /// The guard is the main checkout's own.
    pub is_main: bool,
    pub repo: Repo,
    pub pushes: Pushes,
    pub router: Arc<GitRouter>,
    pub branches: Arc<Branches>,
    pub refs: Arc<PrivateRefs>,
    pub locks: Arc<Locks>,
    pub packed: Arc<PackedView>,
    pub readers: Arc<Readers>,
    pub recursive_removals: Arc<RecursiveRemovals>,
    pub made: Arc<MadeWorktrees>,
    pub values: GitStateReader,
    worktree: Worktree,
    layer: Arc<Layer>,
    anchors: Arc<Anchors>,
    stack_writer: Arc<SharedStackWriter>,
    config: Arc<ConfigFile>,
    exclude: Arc<ExcludeFile>,
    folded: Arc<FoldedRefs>,
    store: Arc<PrivateStore>,
    stack: Arc<StackView>,
}

impl GitParts {
    pub fn open(
        repo: &Repo, worktree: &Worktree, settings: &Settings, outside: ConfigOutside, layer: &Arc<Layer>,
        inherited: Option<Arc<Inherited>>,
    ) -> Result<Self> {
        let root = |path: &Path| RootedPath::root(path).context(format_args!("cannot open {}", path.display()));
        let shared = root(&repo.common)?;
        let own = root(&worktree.admin)?.read_only();
        let is_main = worktree.is_main();
        let shared_refs = Arc::new(Refs::new(shared.read_only()));
        let locks = Arc::new(Locks::new(repo, shared.clone(), layer.clone()));
        let stack_writer = Arc::new(SharedStackWriter::new(repo, locks.clone()));
        let anchors = Arc::new(Anchors::new(
            repo,
            &shared,
            layer.clone(),
            shared_refs.clone(),
            locks.clone(),
            stack_writer.clone(),
        ));
        let made = Arc::new(MadeWorktrees::new(repo, worktree, settings, &shared, layer));
        let branches = Branches::new(repo, own.clone(), &settings.own, layer.clone(), shared_refs.clone())?;
        let branches = Arc::new(branches);
        let refs =
            PrivateRefs::new(layer.clone(), shared_refs.clone(), branches.clone(), locks.clone(), anchors.clone());
        let refs = Arc::new(refs);
        let folded = Arc::new(FoldedRefs::new(layer.clone(), shared_refs.clone(), refs.clone()));
        let packed = Arc::new(PackedView::new(
            repo,
            layer.clone(),
            shared_refs.clone(),
            refs.clone(),
            folded.clone(),
            locks.clone(),
        ));

        let store = Arc::new(PrivateStore::new(layer.clone(), refs.clone()));
        let stack = Arc::new(StackView::new(layer.clone(), shared_refs.clone(), store.clone()));
        let config = ConfigFile::new(repo, worktree, settings.dot_git, outside, layer, branches.clone(), locks.clone());
        let config = Arc::new(config);
        let values = GitStateReader::new(repo, worktree, layer.clone(), shared_refs.clone());
        let exclude = Arc::new(ExcludeFile::new(repo, layer, inherited, made.clone()));
        let recursive_removals = Arc::<RecursiveRemovals>::default();
        let readers = Arc::new(Readers::new(
            packed.clone(),
            refs.clone(),
            folded.clone(),
            recursive_removals.clone(),
            stack.clone(),
        ));
        let generated = layer.generated.read_only();
        let router = GitRouter {
            pinned_list: WorktreeList::new(repo, shared.read_only(), generated.clone()),
            worktree: worktree.clone(),
            is_main,
            made: made.clone(),
            folded: folded.clone(),
            stack: (shared_refs.is_reftable() && !is_main).then(|| stack.clone()),
            shared: shared.read_only(),
            own,
            private: layer.git.read_only(),
            generated,
            refs: refs.clone(),
            packed: packed.clone(),
            config: config.clone(),
            exclude: exclude.clone(),
        };
        Ok(Self {
            pushes: Pushes::new(worktree, layer.clone(), shared_refs, branches.clone(), locks.clone()),
            repo: repo.clone(),
            worktree: worktree.clone(),
            layer: layer.clone(),
            router: Arc::new(router),
            is_main,
            branches,
            refs,
            locks,
            packed,
            readers,
            recursive_removals,
            made,
            values,
            anchors,
            stack_writer,
            config,
            exclude,
            folded,
            store,
            stack,
        })
    }

    pub fn records(&self) -> GitRecords<'_> {
        GitRecords {
            repo: &self.repo,
            worktree: &self.worktree,
            layer: &self.layer,
            anchors: &self.anchors,
            branches: &self.branches,
            refs: &self.refs,
            locks: &self.locks,
            readers: &self.readers,
            packed: &self.packed,
            config: &self.config,
            exclude: &self.exclude,
            folded: &self.folded,
            store: &self.store,
            made: &self.made,
        }
    }

    pub fn transactions(&self) -> Transactions<'_> {
        Transactions {
            layer: &self.layer,
            shown: &self.stack,
            private: &self.store,
            stack_writer: &self.stack_writer,
            refs: &self.refs,
            branches: &self.branches,
        }
    }

    pub fn state_writer(&self) -> GitStateWriter<'_> {
        GitStateWriter {
            repo: &self.repo,
            worktree: &self.worktree,
            layer: &self.layer,
            branches: &self.branches,
            refs: &self.refs,
            anchors: &self.anchors,
            config: &self.config,
            mains: self.is_main.then(|| MainsValues::new(self.locks.clone())),
        }
    }
}

/// Whether a file in the layer's git folder holds something of the worker's, and is not mere bookkeeping.
pub fn is_workers_own(layer: &Layer, rel: &Path) -> bool {
    match files::bytes(rel) {
        // One that cannot be parsed was edited by hand.
        b"config" => !config::own_changes(&Generated::new(layer, "config")).is_ok_and(|changes| changes.is_empty()),
        b"info/exclude" => Generated::new(layer, "info/exclude").is_edited(),
        name => !name.starts_with(b"logs/") && !name.starts_with(b"reftable/") && !name.ends_with(b".lock"),
    }
}

/// The remotes that only the worker's config has.
pub fn added_remotes(layer: &Layer) -> Vec<String> {
    let changes = config::own_changes(&Generated::new(layer, "config")).unwrap_or_default();
    let names = changes.iter().filter(|(_, values)| !values.is_empty()).map(|(name, _)| name);
    let remotes = names.filter_map(|name| name.strip_prefix(b"remote.")?.strip_suffix(b".url"));
    remotes.map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}
