//! Codex.

use super::setup::SettingsEdit;
use super::{Hooks, Profile, SettingsFile, has_any, home_folder, variable};
use crate::error::Result;
use std::ffi::OsString;
use std::path::Path;

const EXECUTOR: &str = "CODEX_EXEC_SERVER_URL";

pub struct Codex;

impl Profile for Codex {
    fn names(&self) -> &'static [&'static str] {
        &["codex"]
    }

    fn hooks(&self) -> Result<Hooks> {
        SettingsFile::strict(&home_folder("CODEX_HOME", ".codex")?.join("hooks.json")).map(Hooks::InSettings)
    }

    fn after_tools(&self) -> &'static str {
        "PostToolUse"
    }

    fn on_waiting(&self) -> &'static [&'static str] {
        &["Stop", "PermissionRequest"]
    }

    fn resumes(&self, args: &[OsString]) -> bool {
        has_any(&args[..args.len().min(2)], &["resume", "fork"])
    }

    fn install(&self, change: &mut SettingsEdit) -> Result<()> {
        change.notes.push("Codex skips a new hook until you trust it: start `codex` once, and accept the hooks".into());
        Ok(())
    }

    fn warning(&self, _: &Path, args: &[OsString]) -> Option<&'static str> {
        if has_any(args, &["--remote", "--cloud"]) || variable(EXECUTOR).is_some_and(|url| url != "none") {
            return Some(
                "this Codex runs its tools in a server outside the guard, where they are neither contained nor logged",
            );
        }
        let wants_daemon = has_any(&args[..args.len().min(2)], &["agents", "queue", "remote-control", "daemon"]);
        wants_daemon
            .then_some("Codex's shared daemon cannot be reached or started inside a guard; plain `codex` needs none")
    }
}
