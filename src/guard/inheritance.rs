//! Brings a worktree's inherited files up to date, before a command enters it.

use super::{Control, Info};
use crate::error::Result;
use crate::inherit::{Inheritor, Reporter};
use crate::policy::{Options, Settings};
use crate::repo::{Repo, Worktree};
use crate::sys::process;
use crate::upgrade;
use crate::view::WriterLock;
use std::cell::LazyCell;

/// These may stand in a worktree while its dependencies are replaced.
const BYSTANDERS: [&str; 10] = ["bash", "dash", "fish", "nu", "sh", "zsh", "git", "treeguard", "exe", "tmux: server"];

/// The caller holds the starts.
pub fn update(repo: &Repo, worktree: &Worktree, options: &Options, reporter: &dyn Reporter) -> Result<()> {
    if worktree.is_main() {
        return Ok(());
    }
    let running = LazyCell::new(|| Control::of(worktree).info());
    // A guard that does not answer may be serving an agent.
    let may_be = |test: fn(&Info) -> bool| running.as_ref().map_or(true, |info| info.as_ref().is_some_and(test));
    let is_idle = || {
        let excused = process::ancestors();
        let is_excused = |(pid, name): (u32, String)| excused.contains(&pid) || BYSTANDERS.contains(&name.as_str());
        !may_be(|info| info.occupied) && process::standing_in(&worktree.path).all(is_excused)
    };
    let steps = || {
        let mut settings = Settings::load(repo, options)?;
        settings.native_worktree |= settings.inherit_links && may_be(|info| info.native);
        let Some(mut inheritor) = Inheritor::new(repo, worktree, &settings, reporter)? else {
            if repo.bare && super::last_start(worktree).is_none() {
                reporter.warn("nothing is inherited, since a bare repository has no main checkout; a post_create hook can copy .env and install");
            }
            return Ok(());
        };
        if upgrade::layer::is_due(worktree) {
            upgrade::layer::convert(repo, worktree, &WriterLock::take(worktree)?, &mut inheritor, reporter)?;
        }
        inheritor.update(&is_idle)
    };
    match steps() {
        // The guard has all that it started with, and an agent at work must not be stopped by a mishap in main.
        Err(error) if may_be(|_| true) => reporter.warn(&format!("nothing new was inherited: {error}")),
        done => done?,
    }
    Ok(())
}
