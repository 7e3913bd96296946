//! Claude Code.

mod own_worktree;

pub use own_worktree::OwnWorktree;
pub(super) use own_worktree::{answer, was_started_unguarded_in};

use super::setup::{self, SettingsEdit};
use super::{Hooks, Profile, SettingsFile, has_any, home_folder, variable};
use crate::error::{Context, Error, Result};
use etcetera::BaseStrategy;
use std::ffi::OsString;
use std::path::Path;

const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// Holds the prefix that the user had, which ours goes on to.
const USERS_PREFIX: &str = "TREEGUARD_SHELL_PREFIX";
const SCRIPT: &str = "treeguard/claude-shell";
const BEFORE_TOOL: &str = "PreToolUse";
const SHELL_TOOLS: [&str; 2] = ["Bash", "Monitor"];
const FILE_TOOLS: [&str; 4] = ["Write", "Edit", "MultiEdit", "NotebookEdit"];
const SANDBOX_CURE: &str =
    "start Claude Code with `--worktree`, or in a linked worktree with `treeguard run -- claude`";

pub struct Claude;

impl Profile for Claude {
    fn names(&self) -> &'static [&'static str] {
        &["claude", "claude-code"]
    }

    fn hooks(&self) -> Result<Hooks> {
        SettingsFile::strict(&home_folder("CLAUDE_CONFIG_DIR", ".claude")?.join("settings.json")).map(Hooks::InSettings)
    }

    /// Unlike `PostToolUse`, it also follows a tool that failed or was refused.
    fn after_tools(&self) -> &'static str {
        "PostToolBatch"
    }

    fn install(&self, change: &mut SettingsEdit) -> Result<()> {
        let script = etcetera::choose_base_strategy().context("cannot find your home folder")?.data_dir().join(SCRIPT);
        let prefix = setup::text_of(&script)?;
        if prefix.contains(" -") {
            return Err(Error::new(format!("Claude Code would take the end of {prefix} for an option"))
                .hint("set XDG_DATA_HOME to a folder with no ` -` in its path"));
        }
        change.add_hook(BEFORE_TOOL, Some(&[&SHELL_TOOLS[..], &FILE_TOOLS].concat().join("|")))?;
        match change.settings.variable(PREFIX) {
            Some(users) if !users.is_empty() && !is_our_prefix(&users) => {
                change.settings.set_variable(USERS_PREFIX, &users)?;
            }
            None if variable(PREFIX).is_some_and(|exported| !is_our_prefix(&exported)) => {
                change.notes.push(format!("this overrides your ${PREFIX}; export it as ${USERS_PREFIX} to keep it"));
            }
            _ => {}
        }
        change.settings.set_variable(PREFIX, prefix)?;
        if change.settings.is_on("sandbox", "enabled") {
            change.notes.push(format!(
                "Claude Code's sandbox allows no guard, so isolated subagents of a session in the main checkout will \
                 have their shell commands refused; {SANDBOX_CURE}"
            ));
        }
        change.script = Some((script, include_str!("shell.sh").replace("@TREEGUARD@", &change.program()?)));
        Ok(())
    }

    /// The script stays, since sessions that are running would fail without it.
    fn remove(&self, change: &mut SettingsEdit) {
        if change.settings.variable(PREFIX).is_some_and(|prefix| is_our_prefix(&prefix)) {
            let users = change.settings.variable(USERS_PREFIX);
            if users.is_none_or(|users| change.settings.set_variable(PREFIX, &users).is_err()) {
                change.settings.remove_variable(PREFIX);
            }
            change.settings.remove_variable(USERS_PREFIX);
        }
    }

    fn on_waiting(&self) -> &'static [&'static str] {
        &["Stop", "Notification"]
    }

    fn on_exit(&self) -> Option<&'static str> {
        Some("SessionEnd")
    }

    fn starts_a_service(&self, args: &[OsString]) -> bool {
        has_any(args, &["--bg", "--background"]) || has_any(&args[..args.len().min(1)], &["agents", "attach", "daemon"])
    }

    fn warning(&self, _: &Path, args: &[OsString]) -> Option<&'static str> {
        self.starts_a_service(args).then_some(
            "Claude Code's background service would run outside the guard, so it is turned off here. After \
             `treeguard setup claude`, a plain `claude --bg --worktree` in the main checkout is guarded",
        )
    }
}

fn is_our_prefix(prefix: &impl AsRef<Path>) -> bool {
    prefix.as_ref().ends_with(SCRIPT)
}
