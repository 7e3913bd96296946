//! A push passes access control too, though it changes no file here.

use super::{AccessControl, Caller};
use crate::audit;
use crate::policy::{Rule, Verdict};
use crate::repo::RefName;
use crate::repo::push::{Push, Stage, without_credentials};
use crate::sys::{Errno, ReadPath, fail};
use crate::view::route::Located;
use std::io;

impl AccessControl {
    /// Called before a file is opened for reading. Returns what a `git push` is to read in the place of its config.
    pub fn config_for_push(&self, caller: Caller, at: &Located) -> io::Result<Option<ReadPath>> {
        let Some(order) = self.git.pushes.reader_of(caller.thread, at) else { return Ok(None) };
        let Some(name) = self.git.pushes.endangered_by(&order) else {
            return self.git.pushes.with_hooks(at.shown()).map(Some);
        };
        let remote = without_credentials(order.remote.as_deref().unwrap_or("origin"));
        let pushed = audit::Pushed { remote, old: None, new: None };
        self.hooks.log_push(caller.thread, &name, Verdict::blocked(Rule::PUSH_UNCHECKED), pushed, false);
        fail(Errno::ROFS)
    }

    /// Returns the refs that it may not change.
    pub fn admit_push(&self, pid: u32, Push { remote, updates, stage, default_branch }: &Push) -> Vec<String> {
        let mut refused = Vec::new();
        for update in updates {
            let name = RefName::new(update.name.as_str());
            let pushed = audit::Pushed { remote: remote.clone(), old: update.old.clone(), new: update.new.clone() };
            if *stage == Stage::Sent {
                self.hooks.log_push(pid, &name, Verdict::allowed(Rule::PUSH), pushed, false);
                if update.old.is_none()
                    && let Err(error) = self.git.pushes.note_made(remote, &name)
                {
                    tracing::warn!("cannot note that the worker has made {name} at {remote}: {error}");
                }
            } else if update.drops_commits && !self.git.pushes.may_rewind(remote, &name, default_branch.as_deref()) {
                let is_routine = *stage == Stage::Harmless;
                self.hooks.log_push(pid, &name, Verdict::blocked(Rule::PUSH_OTHER_BRANCH), pushed, is_routine);
                refused.push(update.name.clone());
            }
        }
        refused
    }
}
