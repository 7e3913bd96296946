//! What a row may ask about the command that is to start.

use crate::repo::{Repo, Worktree};
use crate::sys::files;
use etcetera::BaseStrategy;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// How far into a command line a program's name is looked for, since `npx -y` or `env A=b` may come first.
const LEADING_WORDS: usize = 4;

pub struct Site<'a> {
    pub repo: &'a Repo,
    pub worktree: &'a Worktree,
    /// Where the command starts.
    pub dir: &'a Path,
    pub words: &'a [OsString],
    /// The first of the worker's ten.
    pub port: u16,
}

impl Site<'_> {
    /// On `PATH`, or among the project's packages.
    pub(super) fn program(&self, name: &str) -> Option<PathBuf> {
        let mut local = self.tops().map(|top| top.join("node_modules/.bin").join(name));
        which::which(name).ok().or_else(|| local.find(|program| program.exists()))
    }

    /// Whether the project has one of these files at its top, or where the command starts.
    pub(super) fn has_file(&self, names: &[&str]) -> bool {
        self.tops().any(|top| names.iter().any(|name| top.join(name).exists()))
    }

    fn tops(&self) -> impl Iterator<Item = &Path> {
        self.dir.ancestors().take_while(|dir| dir.starts_with(&self.worktree.path)).chain(self.repo.main.as_deref())
    }

    /// A name that no other worker on this machine has.
    pub(super) fn id(&self) -> String {
        files::hashed_name(files::bytes(&self.worktree.admin))
    }

    /// A folder for what a tool keeps on disk for this worker. It need not exist.
    pub(super) fn cache(&self, tool: &str) -> PathBuf {
        let base = etcetera::choose_base_strategy().map_or_else(|_| std::env::temp_dir(), |base| base.cache_dir());
        base.join("treeguard/tools").join(self.id()).join(tool)
    }
}

/// What follows the program, if the command starts one of these names.
pub fn arguments_of<'c>(names: &[&str], command: &'c [OsString]) -> Option<&'c [OsString]> {
    let is_named = |word: &OsString| {
        let name = Path::new(word).file_name().and_then(|name| name.to_str()?.split('@').next());
        name.is_some_and(|name| names.contains(&name))
    };
    Some(&command[command.iter().take(LEADING_WORDS).position(is_named)? + 1..])
}

/// Whether an argument before any `--` is one of these, alone or as `--flag=value`.
pub fn has_any(args: &[OsString], wanted: &[&str]) -> bool {
    let mut words = args.iter().take_while(|word| *word != "--").filter_map(|word| word.to_str()?.split('=').next());
    words.any(|word| wanted.contains(&word))
}
