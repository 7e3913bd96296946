//! Works out what `setup` changes, and then makes the change.

use super::{Agent, Hooks, SettingsFile, settings_file};
use crate::error::{Context, Error, Result};
use crate::sys::files;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// What `setup` has done, or would do.
pub struct Outcome {
    pub file: PathBuf,
    pub diff: String,
    /// A program that the settings name, if it is new.
    pub script: Option<PathBuf>,
    /// What is left for the user to do.
    pub notes: Vec<String>,
}

pub fn setup(agent: Agent, remove: bool, dry_run: bool) -> Result<Outcome> {
    let binary = text_of(&lasting_path()?)?.to_owned();
    match agent.profile().hooks()? {
        Hooks::InOwnFile(file, text) => replace_own_file(file, (!remove).then(|| text(&binary)), dry_run),
        Hooks::InSettings(settings) => {
            let mut change = SettingsEdit { agent, binary, settings, script: None, notes: Vec::new() };
            if remove {
                change.remove()
            } else {
                change.install()?
            }
            let diff = change.settings.diff()?;
            (!dry_run).then(|| change.apply()).transpose()?;
            let script = change.script.map(|(path, _)| path);
            Ok(Outcome { file: change.settings.path, diff, script, notes: change.notes })
        }
    }
}

/// With no text, it is removed.
fn replace_own_file(file: PathBuf, text: Option<String>, dry_run: bool) -> Result<Outcome> {
    let before = settings_file::read(&file)?.unwrap_or_default();
    let diff = settings_file::changed_lines(&before, text.as_deref().unwrap_or_default())?;
    let done = match text {
        _ if dry_run || diff.is_empty() => Ok(()),
        Some(text) => fs::create_dir_all(file.parent().unwrap_or(&file))
            .and_then(|()| files::replace(&files::resolve(&file), text.as_bytes(), 0o600)),
        None => fs::remove_file(&file),
    };
    done.context(format_args!("cannot write {}", file.display()))?;
    Ok(Outcome { file, diff, script: None, notes: Vec::new() })
}

/// An edit of settings that the user has too.
pub(super) struct SettingsEdit {
    agent: Agent,
    /// The path by which the agent is to start treeguard.
    binary: String,
    pub(super) settings: SettingsFile,
    /// A program that the settings name, and its text.
    pub script: Option<(PathBuf, String)>,
    pub notes: Vec<String>,
}

impl SettingsEdit {
    fn install(&mut self) -> Result<()> {
        let profile = self.agent.profile();
        for event in profile.events() {
            self.add_hook(event, None)?;
        }
        profile.install(self)?;
        self.script.take_if(|(path, text)| is_in_place(path, text));
        Ok(())
    }

    fn remove(&mut self) {
        self.settings.remove_hooks(|command| self.is_ours(command));
        self.agent.profile().remove(self);
    }

    /// treeguard, as a word of a shell command.
    pub(super) fn program(&self) -> Result<String> {
        shlex::try_quote(&self.binary).map(Into::into).context("cannot quote treeguard's path")
    }

    pub(super) fn add_hook(&self, event: &str, tools: Option<&str>) -> Result<()> {
        let command = format!("{} hook {}", self.program()?, self.agent.name());
        self.settings.set_hook(event, tools, &command, |command| self.is_ours(command))
    }

    /// An earlier `setup` may have named treeguard by another path.
    fn is_ours(&self, command: &str) -> bool {
        let words = shlex::split(command).unwrap_or_default();
        let [program, verb, agent] = words.as_slice() else { return false };
        let named_so = program.rsplit('/').next().is_some_and(|name| name.starts_with("treeguard"));
        (named_so || *program == self.binary) && verb == "hook" && agent == self.agent.name()
    }

    fn apply(&self) -> Result<()> {
        if let Some((path, text)) = &self.script {
            fs::create_dir_all(path.parent().unwrap_or(path))
                .and_then(|()| files::replace(path, text.as_bytes(), 0o755))
                .and_then(|()| Ok(rustix::fs::access(path, rustix::fs::Access::EXEC_OK)?))
                .context(format_args!("cannot install {}", path.display()))
                .map_err(|error| error.hint("set XDG_DATA_HOME to a writable folder that allows programs"))?;
        }
        if self.settings.diff()?.is_empty() { Ok(()) } else { self.settings.save() }
    }
}

fn is_in_place(script: &Path, text: &str) -> bool {
    fs::read(script).is_ok_and(|found| found == text.as_bytes())
        && rustix::fs::access(script, rustix::fs::Access::EXEC_OK).is_ok()
}

/// A link on `PATH` outlasts an upgrade, where the file behind it may not.
pub(super) fn lasting_path() -> Result<PathBuf> {
    let real = env::current_exe().context("cannot find treeguard's own file")?;
    let on_path = which::which("treeguard").ok().filter(|path| path.is_absolute() && files::resolve(path) == real);
    Ok(on_path.unwrap_or(real))
}

pub(super) fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::new(format!("{} cannot be named in JSON settings", path.display())).hint("use a path that is UTF-8")
    })
}
