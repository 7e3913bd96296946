//! The paths that a worker started out with: those of the commit where it and main part.

use super::{Git, ObjectId, Repo, Worktree};
use crate::concurrency::Memo;
use crate::error::Result;
use crate::sys::files;
use crate::sys::stat::stamp_of;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

pub struct Base {
    worktree: PathBuf,
    /// Files of which one changes whenever either `HEAD` moves.
    signs: Vec<PathBuf>,
    /// By the stamps of those files.
    commit: Memo<Vec<u64>, Option<ObjectId>>,
    /// Sorted hashes, which take a tenth of the paths' memory.
    paths: Memo<ObjectId, Vec<u64>>,
    hasher: RandomState,
}

impl Base {
    pub fn new(repo: &Repo, worktree: &Worktree) -> Self {
        let signs = [&repo.common, &worktree.admin]
            .into_iter()
            .flat_map(|git_dir| ["HEAD", "logs/HEAD", "ORIG_HEAD", "COMMIT_EDITMSG"].map(|name| git_dir.join(name)))
            .chain([repo.common.join("reftable/tables.list")]);
        Self {
            worktree: worktree.path.clone(),
            signs: signs.collect(),
            commit: Memo::default(),
            paths: Memo::default(),
            hasher: RandomState::new(),
        }
    }

    /// Whether that commit has this file or folder.
    pub fn contains(&self, rel: &Path) -> Result<bool> {
        let stamps = self.signs.iter().map(|path| stamp_of(path)).collect();
        let Some(commit) = &*self.commit.get(stamps, || self.find_commit())? else { return Ok(false) };
        let paths = self.paths.get(commit.clone(), || self.list(commit))?;
        Ok(paths.binary_search(&self.hasher.hash_one(files::bytes(rel))).is_ok())
    }

    /// `None` if the two branches are unrelated, or one has no commit yet.
    fn find_commit(&self) -> Result<Option<ObjectId>> {
        let git = || Git::at(&self.worktree);
        let heads = ["HEAD", "main-worktree/HEAD"];
        git().arg("merge-base").args(heads).optional_id().or_else(|error| {
            let is_unborn =
                |head| git().args(["rev-parse", "--verify", "--quiet", head]).answer().is_ok_and(|it| it.is_none());
            if heads.into_iter().any(is_unborn) { Ok(None) } else { Err(error) }
        })
    }

    fn list(&self, commit: &ObjectId) -> Result<Vec<u64>> {
        let listing = Git::at(&self.worktree).args(["ls-tree", "-r", "-t", "-z", "--name-only"]).arg(commit).run()?;
        let mut paths: Vec<_> = listing.split(|&byte| byte == 0).map(|path| self.hasher.hash_one(path)).collect();
        paths.sort_unstable();
        Ok(paths)
    }
}
