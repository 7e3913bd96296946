//! Works out what `setup` changes, and then makes the change.

use super::{Agent, SettingsFile};
use crate::error::{Context, Error, Result};
use crate::sys::files;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub struct Change {
    agent: Agent,
    /// The path by which the agent is to start treeguard.
    binary: String,
    pub(super) settings: SettingsFile,
    /// A program that the settings name, and its text.
    pub script: Option<(PathBuf, String)>,
    /// What is left for the user to do.
    pub notes: Vec<String>,
}

impl Change {
    pub fn to_install(agent: Agent) -> Result<Self> {
        let mut change = Self::none(agent)?;
        change.add_hook(agent.profile().after_tools(), None)?;
        change.add_hook(agent.profile().on_prompt(), None)?;
        agent.profile().install(&mut change)?;
        change.script.take_if(|(path, text)| is_in_place(path, text));
        Ok(change)
    }

    pub fn to_remove(agent: Agent) -> Result<Self> {
        let mut change = Self::none(agent)?;
        change.settings.remove_hooks(|command| change.is_ours(command));
        agent.profile().remove(&mut change);
        Ok(change)
    }

    fn none(agent: Agent) -> Result<Self> {
        let binary = text_of(&lasting_path()?)?.to_owned();
        Ok(Self { agent, binary, settings: agent.profile().settings()?, script: None, notes: Vec::new() })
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

    pub fn file(&self) -> &Path {
        &self.settings.path
    }

    pub fn diff(&self) -> Result<String> {
        self.settings.diff()
    }

    pub fn apply(&self) -> Result<()> {
        if let Some((path, text)) = &self.script {
            fs::create_dir_all(path.parent().unwrap_or(path))
                .and_then(|()| files::replace(path, text.as_bytes(), 0o755))
                .and_then(|()| Ok(rustix::fs::access(path, rustix::fs::Access::EXEC_OK)?))
                .context(format_args!("cannot install {}", path.display()))
                .map_err(|error| error.hint("set XDG_DATA_HOME to a writable folder that allows programs"))?;
        }
        if self.diff()?.is_empty() { Ok(()) } else { self.settings.save() }
    }
}

fn is_in_place(script: &Path, text: &str) -> bool {
    fs::read(script).is_ok_and(|found| found == text.as_bytes())
        && rustix::fs::access(script, rustix::fs::Access::EXEC_OK).is_ok()
}

/// A link on `PATH` outlasts an upgrade, where the file behind it may not.
fn lasting_path() -> Result<PathBuf> {
    let real = env::current_exe().context("cannot find treeguard's own file")?;
    let on_path = which::which("treeguard").ok().filter(|path| path.is_absolute() && files::resolve(path) == real);
    Ok(on_path.unwrap_or(real))
}

pub(super) fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        Error::new(format!("{} cannot be named in JSON settings", path.display())).hint("use a path that is UTF-8")
    })
}
