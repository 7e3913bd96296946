//! Gemini CLI.

use super::{Profile, SettingsFile, has_any, home_folder, variable};
use crate::error::Result;
use std::ffi::OsString;

pub struct Gemini;

impl Profile for Gemini {
    fn names(&self) -> &'static [&'static str] {
        &["gemini", "gemini-cli"]
    }

    fn prefers_gitfile(&self) -> bool {
        false
    }

    fn settings(&self) -> Result<SettingsFile> {
        SettingsFile::with_comments(&home_folder("GEMINI_CLI_HOME", "")?.join(".gemini/settings.json"))
    }

    fn after_tools(&self) -> &'static str {
        "AfterTool"
    }

    fn on_prompt(&self) -> &'static str {
        "BeforeAgent"
    }

    fn warning(&self, args: &[OsString]) -> Option<&'static str> {
        let by_variable = variable("GEMINI_SANDBOX").is_some_and(|value| value != "false" && value != "0");
        (by_variable || has_any(args, &["-s", "--sandbox"])).then_some(
            "Gemini CLI's sandbox is a container. One that Docker starts lies outside the guard, and its writes are \
             neither contained nor logged",
        )
    }
}
