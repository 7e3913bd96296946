//! Sets the worker's refs and settings for `undo`, by the rules and with the records of a change made inside.

use super::anchors::Anchors;
use super::branches::Branches;
use super::config::ConfigFile;
use super::mains_values::MainsValues;
use super::private_refs::PrivateRefs;
use super::values::HIDES;
use crate::error::{Context, Error, Result};
use crate::history::{Area, Key, PathState, Text};
use crate::policy::Decision;
use crate::policy::refs::{RefKind, decide_ref};
use crate::repo::config::Values;
use crate::repo::{Git, RefName, Repo, Worktree};
use crate::sys::{RootedPath, Stat, files, optional};
use crate::view::layer::Layer;
use std::io;
use std::path::Path;

const REASON: &str = "treeguard undo";

pub struct GitStateWriter<'a> {
    pub(in crate::view) repo: &'a Repo,
    pub(in crate::view) worktree: &'a Worktree,
    pub(in crate::view) layer: &'a Layer,
    pub(in crate::view) branches: &'a Branches,
    pub(in crate::view) refs: &'a PrivateRefs,
    pub(in crate::view) anchors: &'a Anchors,
    pub(in crate::view) config: &'a ConfigFile,
    /// Only for the main checkout.
    pub(in crate::view) mains: Option<MainsValues>,
}

fn parts(state: &PathState) -> &[Text] {
    if let PathState::Value(parts) = state { parts } else { &[] }
}

fn part(state: &PathState, at: usize) -> &[u8] {
    parts(state).get(at).map_or(&[], Text::bytes)
}

fn refs_in(values: &[(Key, PathState)]) -> impl Iterator<Item = (RefName, &PathState)> {
    values.iter().filter(|(key, _)| key.area() == Area::Ref).map(|(key, state)| (RefName::new(key.1.bytes()), state))
}

impl GitStateWriter<'_> {
    pub fn check(&self, values: &[(Key, PathState)]) -> Result<()> {
        for (name, state) in refs_in(values) {
            let entered =
                part(state, 0).strip_prefix(b"ref: ").map(RefName::new).filter(|_| name.as_bytes() == b"HEAD");
            let problem = if !name.is_well_formed()
                || decide_ref(&name, |it| self.refs.is_own(it)).decision == Decision::Blocked
            {
                format!("{name} is no longer the worker's to move")
            } else if let Some(branch) = entered.filter(|branch| self.branches.is_used_elsewhere(branch)) {
                format!("{branch} is now checked out in another worktree")
            } else if self.refs.is_locked(&name) {
                format!("git is changing {name} just now")
            } else {
                continue;
            };
            return Err(Error::refusal(format!("{problem}, so nothing was changed"))
                .hint("name the files after `--` to take back those alone"));
        }
        Ok(())
    }

    pub fn set(&self, values: &[(Key, PathState)]) -> Result<()> {
        self.check(values)?;
        let mut refs = Vec::from_iter(refs_in(values));
        // A ref must go before one beneath its name can come, and `HEAD` finds its branch in place.
        refs.sort_by_key(|(name, state)| (name.as_bytes() == b"HEAD", !part(state, 0).is_empty()));
        for (name, state) in refs {
            let value = part(state, 0);
            let update = || self.update(&name, part(state, 0));
            let done = match RefKind::of(name.as_bytes()) {
                RefKind::PerCheckout if name.as_bytes() == b"HEAD" => self.branches.check_out_as_inside(value, update),
                RefKind::PerCheckout => update(),
                RefKind::Branch => self.move_branch(&name, value),
                kind => match &self.mains {
                    Some(mains) if kind == RefKind::Stash => mains.set_stash(part(state, 1), || self.git()),
                    Some(_) => update(),
                    None => self.set_private(&name, state),
                },
            };
            done.context(format_args!("cannot set {name}"))?;
        }
        let settings = values.iter().filter(|(key, _)| key.area() == Area::Config);
        let texts = |state| parts(state).iter().map(|text| Some(text.bytes().to_vec())).collect();
        let settings: Values = settings.map(|(key, state)| (key.1.bytes().to_vec(), texts(state))).collect();
        let done = match &self.mains {
            _ if settings.is_empty() => Ok(()),
            Some(mains) => mains.set_config(&settings),
            None => self.config.set(&settings),
        };
        done.context("cannot set the git config")
    }

    fn move_branch(&self, name: &RefName, value: &[u8]) -> io::Result<()> {
        self.branches.note_new(name)?;
        self.branches.note_moving(name, value)?;
        let moved = self.update(name, value);
        self.branches.note_moved(name)?;
        self.branches.forget_if_deleted(name).and(moved)
    }

    fn git(&self) -> io::Result<Git> {
        // The guard's umask is zero, so git is told the mode. No hook runs, since the worker may have changed it.
        let mode =
            format!("core.sharedRepository=0{:o}", Stat::of_path(&self.repo.common.join("HEAD"))?.mode & 0o666 | 0o600);
        let git = Git::at(&self.worktree.admin).arg("--git-dir=.").without_hooks().shielded();
        Ok(git.args(["-c", "core.filesRefLockTimeout=2000", "-c", &mode]))
    }

    fn update(&self, name: &RefName, value: &[u8]) -> io::Result<()> {
        let git = self.git()?;
        let git = match value.strip_prefix(b"ref: ") {
            Some(target) => git.args(["symbolic-ref", "-m", REASON, "--"]).arg(name).arg(files::path(target)),
            None if value.is_empty() => git.args(["update-ref", "--no-deref", "-d", "--"]).arg(name),
            None => git.args(["update-ref", "--no-deref", "-m", REASON, "--"]).arg(name).arg(files::path(value)),
        };
        Ok(git.run().map(drop)?)
    }

    fn set_private(&self, name: &RefName, state: &PathState) -> io::Result<()> {
        let log = Path::new("logs").join(name.as_path());
        if part(state, 2) == HIDES {
            self.layer.removed_in_git.set(name.as_bytes(), b"")?;
        }
        let line = Some(part(state, 0)).filter(|value| !value.is_empty()).map(|value| [value, b"\n"].concat());
        put(&self.layer.git.join(&log), part(state, 1))?;
        put(&self.layer.git.join(name.as_path()), &line.unwrap_or_default())?;
        if part(state, 2) != HIDES {
            for rel in &[name.as_path(), &log] {
                self.layer.removed_in_git.remove(files::bytes(rel))?;
            }
        }
        self.anchors.update([name])
    }
}

/// Empty content removes the file.
fn put(file: &RootedPath, content: &[u8]) -> io::Result<()> {
    match (content.is_empty(), file.is_dir()) {
        (true, true) => Ok(()),
        (true, false) => optional(file.unlink()).map(drop),
        (false, is_dir) => {
            is_dir.then(|| remove_empty(file)).transpose()?;
            if let Some(dir) = file.parent() {
                dir.make_dirs(0o755)?;
            }
            file.replace(content, 0o644)
        }
    }
}

/// Fails if a ref lies beneath it.
fn remove_empty(dir: &RootedPath) -> io::Result<()> {
    for entry in &dir.list()? {
        remove_empty(&dir.join(&entry.name))?;
    }
    dir.remove_dir()
}
