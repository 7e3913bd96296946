//! An agent's JSON settings, edited so that all else keeps its place, spacing and comments.

use crate::error::{Context, Error, Result};
use crate::sys::optional;
use crate::sys::{Stat, files};
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use jsonc_parser::{ParseOptions, json};
use std::fs;
use std::path::{Path, PathBuf};

const LARGEST: u64 = 4 << 20;
const BOM: &str = "\u{feff}";

pub struct SettingsFile {
    /// Free of symlinks, so that a link into someone's dotfiles stays a link.
    pub path: PathBuf,
    /// `None` if there is no file.
    before: Option<String>,
    root: CstRootNode,
}

impl SettingsFile {
    pub fn with_comments(path: &Path) -> Result<Self> {
        let path = files::resolve(path);
        if path.is_symlink() {
            return Err(unusable(&path, "it is a symlink that leads nowhere"));
        }
        let before = read(&path)?;
        let text = before.as_deref().unwrap_or_default().trim_start_matches(BOM);
        let options = ParseOptions { allow_missing_commas: false, allow_trailing_commas: false, ..Default::default() };
        let root = CstRootNode::parse(text, &options).map_err(|cause| unusable(&path, cause))?;
        Ok(Self { path, before, root })
    }

    pub fn strict(path: &Path) -> Result<Self> {
        let file = Self::with_comments(path)?;
        if file.root.value().is_some() {
            serde_json::from_str::<serde::de::IgnoredAny>(&file.root.to_string())
                .map_err(|cause| unusable(&file.path, cause))?;
        }
        Ok(file)
    }

    fn existing(&self, name: &str) -> Option<CstObject> {
        self.root.object_value()?.object_value(name)
    }

    /// The object of this name at the top, which is made if it is missing.
    fn section(&self, name: &str) -> Result<CstObject> {
        let top = self.root.object_value_or_create().ok_or_else(|| unusable(&self.path, "it is not a JSON object"))?;
        // Agents read the last of two, and the editor the first.
        if top.properties().iter().filter(|found| found.decoded_name().as_deref() == Some(name)).count() > 1 {
            return Err(unusable(&self.path, format_args!("it has \"{name}\" twice")));
        }
        top.object_value_or_create(name)
            .ok_or_else(|| unusable(&self.path, format_args!("\"{name}\" is not an object")))
    }

    fn drop_if_empty(&self, name: &str) {
        if self.existing(name).is_some_and(|section| section.properties().is_empty())
            && let Some(found) = self.root.object_value().and_then(|top| top.get(name))
        {
            found.remove();
        }
    }

    pub fn is_on(&self, section: &str, name: &str) -> bool {
        let value = self.existing(section).and_then(|section| section.get(name)?.value()?.as_boolean_lit());
        value.is_some_and(|value| value.value())
    }

    /// For a setting that is a boolean, a name, or an object with `enabled`. `None` if it is not there.
    pub fn switch(&self, section: &str, name: &str) -> Option<bool> {
        let value = self.existing(section)?.get(name)?.value()?;
        let value = value.as_object().and_then(|object| object.get("enabled")?.value()).unwrap_or(value);
        Some(!matches!(value.to_string().trim_matches('"'), "false" | "0" | "null" | ""))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        text_of(&self.existing("env")?, name)
    }

    pub fn set_variable(&self, name: &str, value: &str) -> Result<()> {
        let env = self.section("env")?;
        match env.get(name) {
            Some(_) if text_of(&env, name).as_deref() == Some(value) => {}
            Some(old) => old.set_value(value.into()),
            // In front, so that no line with a secret gains a comma and shows in the diff.
            None => drop(env.insert(0, name, value.into())),
        }
        Ok(())
    }

    pub fn remove_variable(&self, name: &str) {
        if let Some(old) = self.existing("env").and_then(|env| env.get(name)) {
            old.remove();
            self.drop_if_empty("env");
        }
    }

    /// Gives the event this command, in place of any earlier one of ours.
    pub fn set_hook(&self, event: &str, tools: Option<&str>, command: &str, ours: impl Fn(&str) -> bool) -> Result<()> {
        let groups = self.section("hooks")?.array_value_or_create(event);
        let groups = groups.ok_or_else(|| unusable(&self.path, format_args!("\"hooks.{event}\" is not a list")))?;
        if let Some(old) = groups.elements().iter().flat_map(|group| handlers(group, &ours)).next() {
            if text_of(&old, "command").as_deref() != Some(command)
                && let Some(found) = old.get("command")
            {
                found.set_value(command.into());
            }
            return Ok(());
        }
        let matcher = tools.map(|tools| ("matcher".to_owned(), tools.into()));
        let hooks = ("hooks".to_owned(), json!([{ "type": "command", "command": command }]));
        // At the end, since Codex knows a trusted hook by its position.
        groups.append(CstInputValue::Object(matcher.into_iter().chain([hooks]).collect()));
        Ok(())
    }

    /// Removes our hooks, and each list that held nothing else.
    pub fn remove_hooks(&self, ours: impl Fn(&str) -> bool) {
        for event in self.existing("hooks").iter().flat_map(CstObject::properties) {
            let Some(groups) = event.array_value() else { continue };
            let mut found = false;
            for group in groups.elements() {
                let handlers = handlers(&group, &ours);
                found |= !handlers.is_empty();
                if !handlers.is_empty() && handlers.len() == all_handlers(&group).len() {
                    group.remove();
                } else {
                    for handler in handlers {
                        handler.remove();
                    }
                }
            }
            if found && groups.elements().is_empty() {
                event.remove();
                self.drop_if_empty("hooks");
            }
        }
    }

    fn after(&self) -> String {
        let bom = if self.before.as_ref().is_some_and(|text| text.starts_with(BOM)) { BOM } else { "" };
        format!("{bom}{}", self.root)
    }

    pub fn diff(&self) -> Result<String> {
        changed_lines(self.before.as_deref().unwrap_or_default(), &self.after())
    }

    pub fn save(&self) -> Result<()> {
        if read(&self.path)? != self.before {
            return Err(Error::new(format!("{} changed meanwhile", self.path.display())).hint("run this again"));
        }
        let mode = Stat::of_path(&self.path).map_or(0o600, |found| found.mode & 0o777);
        fs::create_dir_all(self.path.parent().unwrap_or(&self.path))
            .and_then(|()| files::replace(&self.path, self.after().as_bytes(), mode))
            .context(format_args!("cannot write {}", self.path.display()))
            .map_err(|error| error.hint("`--dry-run` prints the change, for you to make by other means"))
    }
}

/// Their neighbours are left out, since those may hold keys. Empty if there are none.
pub fn changed_lines(before: &str, after: &str) -> Result<String> {
    let mut options = git2::DiffOptions::new();
    options.context_lines(0).force_text(true);
    let mut lines = String::new();
    git2::Patch::from_buffers(before.as_bytes(), None, after.as_bytes(), None, Some(&mut options))
        .and_then(|mut patch| {
            patch.print(&mut |_, _, line| {
                if let sign @ ('+' | '-') = line.origin() {
                    lines += &format!("{sign}{}\n", String::from_utf8_lossy(line.content()).trim_end());
                }
                true
            })
        })
        .context("cannot compare the settings")?;
    Ok(lines)
}

pub fn read(path: &Path) -> Result<Option<String>> {
    let content = optional(files::read_limited(path, LARGEST)).map_err(|cause| unusable(path, cause))?;
    content.map(String::from_utf8).transpose().map_err(|cause| unusable(path, cause))
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot use {}: {cause}", path.display()))
        .hint("nothing was changed; mend the file, and run this again")
}

fn text_of(object: &CstObject, name: &str) -> Option<String> {
    object.get(name)?.value()?.as_string_lit()?.decoded_value().ok()
}

fn all_handlers(group: &CstNode) -> Vec<CstNode> {
    group.as_object().and_then(|group| group.array_value("hooks")).map(|list| list.elements()).unwrap_or_default()
}

fn handlers(group: &CstNode, ours: impl Fn(&str) -> bool) -> Vec<CstObject> {
    let all = all_handlers(group).into_iter().filter_map(|handler| handler.as_object());
    all.filter(|handler| text_of(handler, "command").is_some_and(|command| ours(&command))).collect()
}
