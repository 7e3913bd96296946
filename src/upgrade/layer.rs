//! Format 1 kept the worker's changes to inherited files in the layer. From format 2 on they lie in the worktree.
//!
//! The layer stays whole until the new format is written, so an upgrade that is cut short can be done again.

use crate::error::{Context, Result};
use crate::history::record::{ContentLoss, OwnStep};
use crate::history::{Area, History, Key, Kind};
use crate::inherit::{Inheritor, Reporter};
use crate::policy::Settings;
use crate::repo::{Repo, Worktree};
use crate::sys::{RootedPath, files};
use crate::view::layer::{self, FORMAT, Journal, Layer, WriterLock};
use std::io;
use std::path::{Path, PathBuf};

pub fn is_due(worktree: &Worktree) -> bool {
    layer::read_format(&Layer::dir(worktree)).is_ok_and(|(format, _)| format < FORMAT)
}

pub fn convert(
    repo: &Repo, worktree: &Worktree, lock: &WriterLock, inheritor: &mut Inheritor, reporter: &dyn Reporter,
) -> Result<()> {
    let layer = Layer::open(worktree, lock)?;
    let dir = Layer::dir(worktree);
    let step = format!("cannot upgrade the private layer in {}", dir.display());
    let top = RootedPath::root(&worktree.path).context(&step)?;
    let main = RootedPath::root(repo.home()).context(&step)?;
    let paths =
        |journal: &Journal| Vec::from_iter(journal.keys_starting(b"").iter().map(|key| files::path(key).to_owned()));
    // A symlink to main's folder still has no copy, so its changes stay in the layer.
    let moves =
        |rel: &PathBuf| rel.is_relative() && !files::prefixes(rel).any(|it| top.join(it).leads_to(&main.join(it)));
    let mut claimed = paths(&Journal::open(dir.join("claimed.journal")).context(&step)?);
    claimed.retain(|root| moves(root) && layer.files.join(root).exists());
    let removed: Vec<_> = paths(&layer.removed).into_iter().filter(moves).collect();

    for root in &claimed {
        if top.join(root).exists() && !inheritor.record().covers(root) {
            displace(repo, worktree, root).context(&step)?;
            let root = root.display();
            reporter.notice(&format!(
                "{root} is now what the worker saw; `treeguard history` has the step that replaced the one on the disk"
            ));
        }
        inheritor.inherit(root)?;
        inheritor.claim(root)?;
        for gone in removed.iter().filter(|path| path.starts_with(root)).map(|path| top.join(path)) {
            gone.exists().then(|| files::remove_tree(&gone.path())).transpose().context(&step)?;
        }
        inheritor.overlay(root, &layer.files.join(root))?;
    }
    for root in removed.iter().filter(|path| !claimed.iter().any(|root| path.starts_with(root))) {
        inheritor.disown(root)?;
    }
    files::replace(&dir.join("format"), format!("{FORMAT} {}\n", layer.id).as_bytes(), 0o600).context(&step)?;

    let tidy = || {
        for path in &removed {
            layer.removed.remove(files::bytes(path))?;
        }
        for root in &claimed {
            files::remove_tree(&layer.files.join(root).path())?;
        }
        files::remove_tree(&dir.join("claimed.journal"))
    };
    tidy().context(&step)
}

/// Removes what the layer hid, as a step.
fn displace(repo: &Repo, worktree: &Worktree, root: &Path) -> io::Result<()> {
    let history = History::of_files(repo, worktree, &Settings::default())?;
    let mut step = OwnStep::begin(&history, Kind::Background, "treeguard: upgrade the private layer".into())?;
    let removed = step
        .keep(history.tree(&Key::new(Area::Worktree, root)), ContentLoss::Unlink)
        .and_then(|()| files::remove_tree(&worktree.path.join(root)));
    step.finish().and(removed)
}
