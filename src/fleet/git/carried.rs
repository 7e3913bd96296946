//! Uncommitted changes to the very files that a move of the checkout changes, merged with those changes.

use super::{Checkout, Combined, Draft, differences, nul_separated, scratch_commit};
use crate::error::Result;
use crate::repo::ObjectId;
use std::collections::BTreeSet;
use std::path::PathBuf;

pub struct Carried<'a> {
    checkout: &'a Checkout,
    pub paths: BTreeSet<PathBuf>,
    before: Trees,
    after: Trees,
}

struct Trees {
    staged: ObjectId,
    whole: ObjectId,
}

impl<'a> Carried<'a> {
    /// `None` if no file is edited on both sides, or if the edits do not merge cleanly.
    pub fn plan(checkout: &'a Checkout, old: &ObjectId, new: &ObjectId) -> Result<Option<Self>> {
        let edited = |to: &ObjectId| {
            differences(checkout.git(), old, to, &["--diff-filter=M", "--ignore-submodules=all"])
                .map(BTreeSet::from_iter)
        };
        let draft = Draft::of(checkout)?;
        let theirs = edited(new)?;
        if !draft.uncommitted()?.iter().any(|path| theirs.contains(path)) {
            return Ok(None);
        }
        let Ok(staged) = draft.git().arg("write-tree").id() else { return Ok(None) };
        let before = Trees { staged, whole: draft.whole_tree()? };
        let on_old = |tree: &ObjectId| scratch_commit(checkout.git(), tree, [old], "A side of a merge");
        let merged = |tree| checkout.merged_tree(&on_old(tree)?, &on_old(new)?);
        let (Combined::Clean(staged), Combined::Clean(whole)) = (merged(&before.staged)?, merged(&before.whole)?)
        else {
            return Ok(None);
        };
        let paths = &theirs & &edited(&before.whole)?;
        Ok(Some(Self { checkout, paths, before, after: Trees { staged, whole } }).filter(|it| !it.paths.is_empty()))
    }

    /// The merged files are written first, so that the worker's changes are on disk at every moment. Git then leaves
    /// them alone, since the index has what the move brings.
    pub fn around(&self, new: &ObjectId, advance: impl FnOnce() -> Result<()>) -> Result<()> {
        let moved = self.write(&self.after.whole).and_then(|()| self.stage(new)).and_then(|()| advance());
        match moved {
            Ok(()) => self.stage(&self.after.staged),
            Err(error) => self.write(&self.before.whole).and_then(|()| self.stage(&self.before.staged)).and(Err(error)),
        }
    }

    fn write(&self, tree: &ObjectId) -> Result<()> {
        let draft = Draft::of(self.checkout)?;
        draft.git().args(["read-tree", tree]).run()?;
        let git = draft.git().shielded().args(["checkout-index", "-f", "-z", "--stdin"]);
        git.input(&nul_separated(&self.paths))?.run().map(drop)
    }

    fn stage(&self, tree: &ObjectId) -> Result<()> {
        let entries = self.checkout.git().args(["ls-tree", "-z", tree, "--"]).args(&self.paths).run()?;
        self.checkout.git().shielded().args(["update-index", "-z", "--index-info"]).input(&entries)?.run().map(drop)
    }
}
