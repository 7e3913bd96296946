//! Takes this process into a worktree's guard, and gives a command all that it needs to run there.

use crate::error::{Error, Result};
use crate::guard::{self, Inside, JoinRequest, Joined, STEP_NAME, host_command};
use crate::history::record::command_line;
use crate::inherit::{Record, Reporter, dotenv, environment, lockfiles};
use crate::policy::{Options, Settings};
use crate::repo::port;
use crate::repo::{Repo, Worktree};
use crate::sys::files;
use crate::tools::{editable, table};
use crate::words::quoted;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

pub struct Launch<'a> {
    pub repo: &'a Repo,
    pub worktree: &'a Worktree,
    /// Where the command starts.
    pub dir: &'a Path,
    /// The command and its arguments, as the user gave them.
    pub words: &'a [OsString],
    pub reporter: &'a dyn Reporter,
}

impl Launch<'_> {
    /// The process must have one thread.
    pub fn enter(&self, mut request: JoinRequest, command: &mut Command) -> Result<Joined> {
        let Self { repo, worktree, dir, reporter, .. } = *self;
        worktree.make_state_dir()?;
        let is_main = worktree.is_main();
        let editable = if is_main {
            editable::Found::default()
        } else {
            editable::look(repo, worktree, Some(&dir.join(command.get_program())))?
        };
        let line = || command_line(&Vec::from_iter(self.words.iter().map(files::bytes)));
        request.command = Some(std::env::var(STEP_NAME).unwrap_or_else(|_| line()));
        command.env_remove(STEP_NAME);
        request.also_private.clone_from(&editable.folders);
        let workarounds =
            table::workarounds(&table::Site { repo, worktree, dir, words: self.words, port: port::assign(worktree) });
        request.also_private.extend(workarounds.private_folders().filter(|_| !is_main));
        request.fallback_id.take_if(|_| is_main);
        let mut entry = guard::join(repo, worktree, &request, reporter)?;
        let inherited = Record::read(worktree)?;
        command.envs(environment::for_worker(repo, worktree, &inherited));
        // A running guard admits a command although the policy cannot be read. The usual renaming holds then.
        let settings = Settings::load(repo, &Options::default()).unwrap_or_default();
        command.envs(environment::own_values(dotenv::own_values(repo, worktree, &settings, &inherited)));
        if reporter.wants_warnings() {
            self.warn(&entry, &inherited)?;
        }
        entry.enter(dir, command)?;
        editable.keep_in_place();
        let inside = Inside::of(dir).ok_or_else(|| Error::new("cannot find the guard's own folder"))?;
        for crossing in &workarounds.apply(inside.folder(), command) {
            reporter.warn(crossing);
        }
        if let Some(crossing) = super::crossing(dir, self.words) {
            reporter.warn(crossing);
        }
        if is_main {
            host_command::note_changes(command);
        }
        Ok(entry)
    }

    fn warn(&self, entry: &Joined, inherited: &Record) -> Result<()> {
        for warning in &entry.info.warnings {
            self.reporter.warn(warning);
        }
        if entry.info.true_main.is_none() {
            return Ok(());
        }
        for lockfile in lockfiles::differing(self.repo, self.worktree, inherited) {
            self.reporter.warn(&format!(
                "{} differs from the one that the inherited dependencies were installed from; an install here changes only this worktree",
                lockfile.display()
            ));
        }
        for root in inherited.unignored(self.repo, self.worktree)? {
            self.reporter.warn(&format!(
                "{} is inherited, but this branch does not ignore it: `git add` outside the guard would take it",
                quoted(root)
            ));
        }
        Ok(())
    }
}
