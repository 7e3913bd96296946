//! The settings in force: the user's file, under the repository's, under the flags.

use super::file::PolicyFile;
use crate::error::{Context, Result};
use crate::repo::Repo;
use crate::sys::files;
use crate::sys::spot::optional;
use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::PathBuf;

pub const POLICY_FILE: &str = ".treeguard.toml";
pub(super) const LARGEST_FILE: u64 = 1 << 20;

/// Build output is left out on purpose: tools would take main's artefacts for fresh.
const INHERITED_BY_DEFAULT: [&str; 14] = [
    ".env",
    ".env.*",
    ".envrc",
    ".venv",
    "venv",
    "node_modules",
    ".husky/_",
    "CLAUDE.local.md",
    ".claude/*",
    "!.claude/worktrees",
    ".codex/*",
    "!.codex/worktrees",
    ".gemini/*",
    "!.gemini/worktrees",
];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum OnEscape {
    /// The write lands in the worktree
    #[default]
    Redirect,
    /// The write fails with EROFS
    Block,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DotGit {
    /// A file for Claude Code and Codex, a directory for all else
    #[default]
    Auto,
    /// A real directory, so that every tool takes the worktree for the project's root
    Directory,
    /// The worktree's gitfile, as it is
    File,
}

/// A point in a worker's life at which a hook runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    PostCreate,
    PreMerge,
    PostMerge,
    PreRemove,
}

impl Moment {
    pub const ALL: [Self; 4] = [Self::PostCreate, Self::PreMerge, Self::PostMerge, Self::PreRemove];

    pub fn name(self) -> &'static str {
        ["post_create", "pre_merge", "post_merge", "pre_remove"][self as usize]
    }
}

#[derive(Debug, Clone)]
pub struct Hook {
    pub moment: Moment,
    pub command: String,
    /// It comes from the repository's policy, which may be someone else's text.
    pub needs_approval: bool,
}

/// What was asked for on the command line.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Options {
    pub id: Option<String>,
    pub on_escape: Option<OnEscape>,
    pub dot_git: Option<DotGit>,
    pub native: bool,
    /// Absolute, and free of symlinks.
    pub private: Vec<OsString>,
}

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub on_escape: OnEscape,
    pub dot_git: DotGit,
    /// The whole worktree stays on the real disk.
    pub native_worktree: bool,
    pub block: Vec<String>,
    pub own: Vec<String>,
    pub inherit: Vec<String>,
    /// Inherited dependencies are hard links to main's.
    pub inherit_links: bool,
    pub share: Vec<PathBuf>,
    pub native: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
    /// Where `new` puts worktrees, if not in the usual place.
    pub worktrees: Option<PathBuf>,
    pub hooks: Vec<Hook>,
}

impl Settings {
    pub fn load(repo: &Repo, options: &Options) -> Result<Self> {
        let mut settings = Self { inherit: INHERITED_BY_DEFAULT.map(String::from).into(), ..Self::default() };
        let list = repo.home().join(".worktreeinclude");
        if let Some(text) = optional(files::read_limited(&list, LARGEST_FILE))
            .context(format_args!("cannot read {}", list.display()))?
        {
            settings
                .inherit
                .extend(String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines().map(String::from));
        }
        for path in user_file().into_iter().chain([repo.home().join(POLICY_FILE)]) {
            if let Some(file) = PolicyFile::read(&path)? {
                file.apply(&mut settings, repo)?;
            }
        }
        settings.on_escape = options.on_escape.unwrap_or(settings.on_escape);
        settings.dot_git = options.dot_git.unwrap_or(settings.dot_git);
        settings.native_worktree = options.native;
        settings.private.extend(options.private.iter().map(PathBuf::from));
        // A folder sorts before those in it, which then need no layer of their own.
        settings.private.sort();
        settings.private.dedup();
        Ok(settings)
    }

    /// Settles what `auto` means.
    pub fn resolve_dot_git(&mut self, prefers_gitfile: bool) {
        if self.dot_git == DotGit::Auto {
            self.dot_git = if prefers_gitfile { DotGit::File } else { DotGit::Directory };
        }
    }
}

pub fn user_file() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("treeguard/config.toml"))
}
