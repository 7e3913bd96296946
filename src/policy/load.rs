//! The settings in force: the user's file, under the repository's, under the flags.

use super::file::{Origin, PolicyFile, read_if_named};
use super::settings::{Options, Settings};
use crate::error::{Context, Result};
use crate::repo::Repo;
use crate::sys::files;
use etcetera::BaseStrategy;
use std::path::PathBuf;

pub const POLICY_FILE: &str = ".treeguard.toml";

/// Build output is left out on purpose: tools would take main's artefacts for fresh.
const INHERITED_BY_DEFAULT: [&str; 18] = [
    ".env",
    ".env.*",
    ".envrc",
    ".dev.vars",
    ".dev.vars.*",
    ".venv",
    "venv",
    "node_modules",
    ".pnp.*",
    ".yarn/*",
    ".husky/_",
    "CLAUDE.local.md",
    ".claude/*",
    "!.claude/worktrees",
    ".codex/*",
    "!.codex/worktrees",
    ".gemini/*",
    "!.gemini/worktrees",
];

impl Settings {
    pub fn load(repo: &Repo, options: &Options) -> Result<Self> {
        let inherit = INHERITED_BY_DEFAULT.map(String::from).into();
        let mut settings = Self { inherit, ..Self::default() };
        let list = repo.home().join(".worktreeinclude");
        if let Some(text) = read_if_named(&list).context(format_args!("cannot read {}", list.display()))? {
            settings
                .inherit
                .extend(String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').lines().map(String::from));
        }
        let files = user_file().map(|path| (path, Origin::User));
        for (path, origin) in files.into_iter().chain([(repo.home().join(POLICY_FILE), Origin::Repository)]) {
            if let Some(file) = PolicyFile::read(&path, origin)? {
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
        settings.protect.sort();
        Ok(settings)
    }
}

pub fn user_file() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("treeguard/config.toml"))
}

/// For each key that a guard reads only when it starts, a number that changes with its value in the files.
pub fn fingerprint(repo: &Repo) -> Result<Vec<(String, u64)>> {
    let Settings {
        on_escape,
        dot_git,
        block,
        own,
        share,
        share_in_git,
        native,
        private,
        protect,
        hide,
        history_size,
        history_days,
        ..
    } = Settings::load(repo, &Options::default())?;
    let shared = (share, share_in_git);
    let values = [
        ("on_escape", files::fingerprint_of(on_escape)),
        ("dot_git", files::fingerprint_of(dot_git)),
        ("block", files::fingerprint_of(block)),
        ("own", files::fingerprint_of(own)),
        ("share", files::fingerprint_of(shared)),
        ("native", files::fingerprint_of(native)),
        ("private", files::fingerprint_of(private)),
        ("protect", files::fingerprint_of(protect)),
        ("hide", files::fingerprint_of(hide)),
        ("history_size", files::fingerprint_of(history_size)),
        ("history_days", files::fingerprint_of(history_days)),
    ];
    Ok(values.map(|(key, value)| (key.to_owned(), value)).into())
}
