//! The real refs that keep a worker's private refs and stashes from `git gc`. They outlive its worktree.

use super::save::SAVED;
use crate::error::Result;
use crate::fleet::{Fleet, Worker, git};
use crate::repo::Worktree;
use crate::view::private;

const ANCHORS: &str = "refs/treeguard/anchors";

pub struct Anchor {
    pub name: String,
    object: String,
    is_commit: bool,
}

impl Anchor {
    pub fn layer(&self) -> &str {
        self.name.split('/').nth(3).unwrap_or_default()
    }
}

impl Fleet<'_> {
    /// Those of one private layer; of all, if it is empty.
    pub(super) fn anchors_of(&self, layer: &str) -> Result<Vec<Anchor>> {
        let format = "--format=%(objecttype) %(objectname) %(refname)";
        let listed = git::lines(self.git().args([
            "for-each-ref",
            "--sort=-creatordate",
            format,
            &format!("{ANCHORS}/{layer}"),
        ]))?;
        let anchor = |line: &String| {
            let (kind, (object, name)) =
                line.split_once(' ').and_then(|(kind, rest)| Some((kind, rest.split_once(' ')?)))?;
            Some(Anchor { name: name.to_owned(), object: object.to_owned(), is_commit: kind == "commit" })
        };
        Ok(listed.iter().filter_map(anchor).collect())
    }

    /// The commits of the worker's private stash.
    pub(in crate::fleet) fn stashes(&self, worker: &Worker) -> Result<Vec<String>> {
        let Some(layer) = private::layer_id(&worker.worktree) else { return Ok(Vec::new()) };
        Ok(self.anchors_of(&format!("{layer}/stash"))?.into_iter().map(|anchor| anchor.object).collect())
    }

    /// Whether other refs hold all that it does.
    pub(super) fn is_spent(&self, anchor: &Anchor) -> Result<bool> {
        let test = if anchor.is_commit { "--contains" } else { "--points-at" };
        let holders = ["refs/heads", "refs/tags", "refs/remotes", "refs/notes", SAVED];
        Ok(!self.git().args(["for-each-ref", "--count=1", test, &anchor.object]).args(holders).run()?.is_empty())
    }

    /// For a worktree whose work nobody wants.
    pub(in crate::fleet) fn drop_all_anchors(&self, worktree: &Worktree) -> Result<()> {
        let Some(layer) = private::layer_id(worktree) else { return Ok(()) };
        self.delete_anchors(self.anchors_of(&layer)?.iter())
    }

    /// Deletes those that are spent.
    pub(super) fn drop_anchors(&self, anchors: &[Anchor]) -> Result<()> {
        let spent =
            anchors.iter().map(|anchor| Ok(self.is_spent(anchor)?.then_some(anchor))).collect::<Result<Vec<_>>>()?;
        self.delete_anchors(spent.into_iter().flatten())
    }

    fn delete_anchors<'a>(&self, anchors: impl Iterator<Item = &'a Anchor>) -> Result<()> {
        let orders: String = anchors.map(|anchor| format!("delete {} {}\n", anchor.name, anchor.object)).collect();
        if !orders.is_empty() {
            self.git().shielded().args(["update-ref", "--stdin"]).input(orders.as_bytes())?.run()?;
        }
        Ok(())
    }
}
