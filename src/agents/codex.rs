//! Codex.

use super::setup::Change;
use super::{Profile, SettingsFile, has_any, home_folder, variable};
use crate::error::{Context, Result};
use crate::sys::{files, namespace};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

/// While it is set, interactive Codex neither starts nor joins the shared daemon. Empty, it names no server.
const EXECUTOR: &str = "CODEX_EXEC_SERVER_URL";
/// Where the daemon's socket is linked, and where its pid and locks lie.
const DAEMON_FOLDERS: [&str; 2] = ["app-server-control", "app-server-daemon"];

pub struct Codex;

fn home() -> Result<PathBuf> {
    home_folder("CODEX_HOME", ".codex")
}

impl Profile for Codex {
    fn names(&self) -> &'static [&'static str] {
        &["codex"]
    }

    fn prefers_gitfile(&self) -> bool {
        true
    }

    fn settings(&self) -> Result<SettingsFile> {
        SettingsFile::strict(&home()?.join("hooks.json"))
    }

    fn after_tools(&self) -> &'static str {
        "PostToolUse"
    }

    fn install(&self, change: &mut Change) -> Result<()> {
        change.notes.push("Codex skips a new hook until you trust it: start `codex` once, and accept the hooks".into());
        Ok(())
    }

    fn keep_inside(&self, command: &mut Command) -> Result<()> {
        command.env(EXECUTOR, variable(EXECUTOR).unwrap_or_default());
        // `codex agents` and the like want the daemon whatever the variable says, and must find none.
        let Some(home) = home().ok().filter(|home| home.is_dir()) else { return Ok(()) };
        DAEMON_FOLDERS.map(|name| home.join(name)).iter().try_for_each(|folder| {
            match files::make_private_dir(folder) {
                Ok(()) => namespace::hide(folder).context(format_args!("cannot hide Codex's {}", folder.display())),
                // Nor could Codex make it.
                Err(_) => Ok(()),
            }
        })
    }

    fn warning(&self, args: &[OsString]) -> Option<&'static str> {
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
