//! Whose a branch or a worktree is, for the commands that work outside the guard. They get the guard's own answer.

use super::git::{Branches, MADE_BY};
use super::layer::{self, Layer};
use crate::error::{Context, Result};
use crate::policy::refs::decide_ref;
use crate::policy::{Decision, Settings};
use crate::repo::refs::Refs;
use crate::repo::{RefName, Repo, Worktree};
use crate::sys::{RootedPath, files};
use std::path::Path;
use std::sync::Arc;

pub fn may_move(repo: &Repo, worktree: &Worktree, settings: &Settings, branch: &RefName) -> Result<bool> {
    let root = |path: &Path| RootedPath::root(path).context(format_args!("cannot open {}", path.display()));
    let refs = Arc::new(Refs::new(root(&repo.common)?.read_only()));
    let branches_of = |worktree: &Worktree| {
        let layer = Arc::new(Layer::read(worktree)?);
        Branches::new(repo, root(&worktree.admin)?.read_only(), &settings.own, layer, refs.clone())
    };
    let branches = branches_of(worktree)?;
    branches.set_other_checkouts(
        repo.worktrees()?.into_iter().map(|it| it.admin).filter(|it| *it != worktree.admin).collect(),
    );
    // A worker gains no branch by checking it out in a worktree of its own making.
    let was_makers =
        maker_of(repo, worktree)?.map_or(Ok(true), |maker| branches_of(&maker).map(|it| it.ever_claimed(branch)))?;
    Ok(decide_ref(branch, |name| was_makers && branches.may_move(name)).decision == Decision::Allowed)
}

/// The worktree of the worker that made this one, if that is still there.
pub fn maker_of(repo: &Repo, worktree: &Worktree) -> Result<Option<Worktree>> {
    let Some(id) = makers_layer(worktree) else { return Ok(None) };
    Ok(repo
        .worktrees()?
        .into_iter()
        .find(|it| layer::read_format(&Layer::dir(it)).is_ok_and(|(_, theirs)| theirs == id)))
}

pub fn was_made_by_a_worker(worktree: &Worktree) -> bool {
    makers_layer(worktree).is_some()
}

fn makers_layer(worktree: &Worktree) -> Option<String> {
    let names = files::children(&worktree.state_dir()).ok()?;
    names.iter().find_map(|path| Some(path.file_name()?.to_str()?.strip_prefix(MADE_BY)?.to_owned()))
}
