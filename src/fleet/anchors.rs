//! The real refs that keep a worker's private refs and stashes from `git gc`. They outlive its worktree.

use crate::error::Result;
use crate::fleet::{Fleet, Worker, git};
use crate::repo::refs::SAVED;
use crate::repo::{ObjectId, Worktree};
use crate::view::private;
use std::collections::BTreeSet;

const ANCHORS: &str = "refs/treeguard/anchors";

pub struct Anchor {
    pub name: String,
    object: ObjectId,
    is_commit: bool,
}

impl Anchor {
    pub fn layer(&self) -> &str {
        self.name.split('/').nth(3).unwrap_or_default()
    }
}

/// Those of one private layer; of all, if it is empty.
pub(super) fn of_layer(fleet: &Fleet, layer: &str) -> Result<Vec<Anchor>> {
    let format = "--format=%(objecttype) %(objectname) %(refname)";
    let listed =
        git::lines(fleet.git().args(["for-each-ref", "--sort=-creatordate", format, &format!("{ANCHORS}/{layer}")]))?;
    let anchor = |line: &String| {
        let (kind, (object, name)) =
            line.split_once(' ').and_then(|(kind, rest)| Some((kind, rest.split_once(' ')?)))?;
        Some(Anchor { name: name.to_owned(), object: ObjectId::parse(object)?, is_commit: kind == "commit" })
    };
    Ok(listed.iter().filter_map(anchor).collect())
}

/// The commits of the worker's private stash.
pub(super) fn stashes(fleet: &Fleet, worker: &Worker) -> Result<Vec<ObjectId>> {
    let Some(layer) = private::layer_id(&worker.worktree) else { return Ok(Vec::new()) };
    Ok(of_layer(fleet, &format!("{layer}/stash"))?.into_iter().map(|anchor| anchor.object).collect())
}

/// The commits of its other private refs.
pub(super) fn private_refs(fleet: &Fleet, worker: &Worker) -> Result<Vec<ObjectId>> {
    let Some(layer) = private::layer_id(&worker.worktree) else { return Ok(Vec::new()) };
    let anchors = of_layer(fleet, &format!("{layer}/refs"))?.into_iter().filter(|anchor| anchor.is_commit);
    Ok(BTreeSet::from_iter(anchors.map(|anchor| anchor.object)).into_iter().collect())
}

/// Whether other refs hold all that it does.
pub(super) fn is_spent(fleet: &Fleet, anchor: &Anchor) -> Result<bool> {
    let test = if anchor.is_commit { "--contains" } else { "--points-at" };
    let holders = ["refs/heads", "refs/tags", "refs/remotes", "refs/notes", SAVED];
    Ok(!fleet.git().args(["for-each-ref", "--count=1", test, &anchor.object]).args(holders).run()?.is_empty())
}

/// For a worktree whose work nobody wants.
pub(super) fn drop_all(fleet: &Fleet, worktree: &Worktree) -> Result<()> {
    let Some(layer) = private::layer_id(worktree) else { return Ok(()) };
    delete_anchors(fleet, of_layer(fleet, &layer)?.iter())
}

/// Deletes those that are spent.
pub(super) fn drop_spent(fleet: &Fleet, anchors: &[Anchor]) -> Result<()> {
    let spent =
        anchors.iter().map(|anchor| Ok(is_spent(fleet, anchor)?.then_some(anchor))).collect::<Result<Vec<_>>>()?;
    delete_anchors(fleet, spent.into_iter().flatten())
}

fn delete_anchors<'i>(fleet: &Fleet, anchors: impl Iterator<Item = &'i Anchor>) -> Result<()> {
    let orders: String = anchors.map(|anchor| format!("delete {} {}\n", anchor.name, anchor.object)).collect();
    if !orders.is_empty() {
        fleet.git().shielded().args(["update-ref", "--stdin"]).input(orders.as_bytes())?.run()?;
    }
    Ok(())
}
