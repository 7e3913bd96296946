//! The settings, and the options that the command line adds to them.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, Hash)]
#[serde(rename_all = "lowercase")]
pub enum OnEscape {
    /// The write lands in the worktree
    #[default]
    Redirect,
    /// The write fails with EROFS
    Block,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, Hash)]
#[serde(rename_all = "lowercase")]
pub enum DotGit {
    /// The gitfile, but a directory for `mount --at`
    #[default]
    Auto,
    /// A real directory, so that every tool takes the worktree for the project's root
    Directory,
    /// The worktree's gitfile, as it is
    File,
}

/// What a shim does about an agent that is started in the main checkout.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InMain {
    #[default]
    Guard,
    Allow,
    Warn,
    Refuse,
    New,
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
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Hash)]
pub struct Options {
    pub id: Option<String>,
    pub on_escape: Option<OnEscape>,
    pub dot_git: Option<DotGit>,
    pub native: bool,
    /// Absolute, and free of symlinks.
    pub private: Vec<OsString>,
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub on_escape: OnEscape,
    pub dot_git: DotGit,
    /// `auto` is to mean a directory where that can be, as `mount --at` needs.
    pub prefers_directory: bool,
    /// The whole worktree stays on the real disk.
    pub native_worktree: bool,
    pub block: Vec<String>,
    pub own: Vec<String>,
    pub inherit: Vec<String>,
    /// Inherited dependencies are hard links to main's.
    pub inherit_links: bool,
    pub share: Vec<PathBuf>,
    /// The `share` folders that lie in the git folder, by their paths there.
    pub share_in_git: Vec<PathBuf>,
    pub native: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
    pub protect: Vec<PathBuf>,
    pub hide: Vec<String>,
    pub in_main: InMain,
    /// What inherited dotenv files are to say, by key.
    pub env: BTreeMap<String, String>,
    /// Where `new` puts worktrees, if not in the usual place. It may still hold `{name}`.
    pub worktrees: Option<PathBuf>,
    pub hooks: Vec<Hook>,
    /// How many bytes of history a worker may have, and for how long.
    pub history_size: u64,
    pub history_days: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            on_escape: Default::default(),
            dot_git: Default::default(),
            prefers_directory: false,
            native_worktree: false,
            block: Vec::new(),
            own: Vec::new(),
            inherit: Vec::new(),
            inherit_links: false,
            share: Vec::new(),
            share_in_git: Vec::new(),
            native: Vec::new(),
            private: Vec::new(),
            protect: Vec::new(),
            hide: Vec::new(),
            in_main: Default::default(),
            env: BTreeMap::new(),
            worktrees: None,
            hooks: Vec::new(),
            history_size: 2 << 30,
            history_days: 14,
        }
    }
}

impl Settings {
    /// Nothing is private in the main checkout, and what workers share is the real folder there.
    pub fn for_main(self) -> Self {
        let native = [self.native, self.share].concat();
        Self { dot_git: DotGit::File, private: Vec::new(), share: Vec::new(), native, ..self }
    }

    /// The folders of the worktree that stay on the real disk. The empty path stands for all of it.
    pub fn native_folders(&self) -> Vec<PathBuf> {
        if self.native_worktree { vec![PathBuf::new()] } else { self.native.clone() }
    }
}
