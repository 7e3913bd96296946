//! Gemini CLI.

use super::{Hooks, Profile, SettingsFile, has_any, home_folder, variable};
use crate::error::Result;
use crate::tools::config_files;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const SANDBOX: &str = "GEMINI_SANDBOX";
const SETTINGS: &str = ".gemini/settings.json";

pub struct Gemini;

impl Profile for Gemini {
    fn names(&self) -> &'static [&'static str] {
        &["gemini", "gemini-cli"]
    }

    fn hooks(&self) -> Result<Hooks> {
        SettingsFile::with_comments(&home_folder("GEMINI_CLI_HOME", "")?.join(SETTINGS)).map(Hooks::InSettings)
    }

    fn after_tools(&self) -> &'static str {
        "AfterTool"
    }

    fn on_prompt(&self) -> &'static str {
        "BeforeAgent"
    }

    fn on_waiting(&self) -> &'static [&'static str] {
        &["AfterAgent", "Notification"]
    }

    fn on_exit(&self) -> Option<&'static str> {
        Some("SessionEnd")
    }

    fn warning(&self, dir: &Path, args: &[OsString]) -> Option<&'static str> {
        is_sandboxed(dir, args).then_some(
            "Gemini CLI's sandbox is a container. One that Docker starts lies outside the guard, and its writes are \
             neither contained nor logged",
        )
    }
}

/// The variable comes first, also from a `.env`; then the flag; then the settings.
fn is_sandboxed(dir: &Path, args: &[OsString]) -> bool {
    let home = home_folder("GEMINI_CLI_HOME", "").unwrap_or_default();
    let from_a_file = || {
        let mut files =
            dir.ancestors().chain([&*home]).flat_map(|dir| [".gemini/.env", ".env"].map(|name| dir.join(name)));
        let file = files.find(|file| file.exists())?;
        [SANDBOX.into(), format!("export {SANDBOX}")].iter().find_map(|key| config_files::ini(&file, key))
    };
    if let Some(value) = std::env::var(SANDBOX).ok().filter(|value| !value.is_empty()).or_else(from_a_file) {
        return !matches!(value.to_lowercase().trim(), "false" | "0");
    }
    let system =
        |name, usual: &str| variable(name).map_or_else(|| Path::new("/etc/gemini-cli").join(usual), PathBuf::from);
    let settings = [
        system("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "settings.json"),
        dir.join(SETTINGS),
        home.join(SETTINGS),
        system("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", "system-defaults.json"),
    ];
    let by_settings =
        || settings.iter().find_map(|file| SettingsFile::with_comments(file).ok()?.switch("tools", "sandbox"));
    let is_refused = args.iter().any(|word| word == "--no-sandbox" || word == "--sandbox=false");
    !is_refused && (has_any(args, &["-s", "--sandbox"]) || by_settings() == Some(true))
}
