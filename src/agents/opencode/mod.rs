//! OpenCode. It has no hooks that run a command, so a plugin calls treeguard's.

use super::{Hooks, Profile, home_folder};
use crate::error::Result;

pub struct OpenCode;

impl Profile for OpenCode {
    fn names(&self) -> &'static [&'static str] {
        &["opencode", "opencode-ai"]
    }

    fn hooks(&self) -> Result<Hooks> {
        let file = home_folder("XDG_CONFIG_HOME", ".config")?.join("opencode/plugins/treeguard.js");
        Ok(Hooks::InOwnFile(file, |binary| {
            include_str!("plugin.js").replace("\"@TREEGUARD@\"", &serde_json::json!(binary).to_string())
        }))
    }

    fn after_tools(&self) -> &'static str {
        "PostToolUse"
    }
}
