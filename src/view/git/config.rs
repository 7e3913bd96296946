//! The worker's `config`: generated from the shared one, with its own changes on top.

use super::GitView;
use super::generated::Generated;
use crate::repo::config::{self, Config, Entry, Values};
use crate::repo::includes::{MatchedInclude, matched_includes};
use crate::repo::lockfile;
use crate::sys::stat::stamp_of;
use crate::sys::{Errno, files, is};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::time::Duration;

/// They describe the main checkout, and would mislead git in `WT/.git`.
const MAINS_OWN: [&[u8]; 2] = [b"core.bare", b"core.worktree"];
const WORKTREE_CONFIG: &str = "extensions.worktreeconfig";

impl GitView {
    pub(super) fn update_config(&self) -> io::Result<()> {
        // Git is between reading the file and replacing it. It must find the base that it read.
        if self.layer.git.join("config.lock").exists() && self.config.file.exists() {
            return Ok(());
        }
        let mut includes = self.includes.lock();
        let includes = includes.get_or_insert_with(|| matched_includes(&self.worktree.path).unwrap_or_default());
        let shared = files::resolve(&self.repo.common.join("config"));
        let mut sources = DefaultHasher::new();
        (stamp_of(&shared), includes.iter().map(|include| &include.file).collect::<Vec<_>>()).hash(&mut sources);
        self.config.update(sources.finish(), || {
            let base = self.base_config(Config::read(&shared)?, includes);
            // A file that the worker has left unreadable stays as it is, for the worker to mend.
            let Ok(changes) = own_changes(&self.config) else {
                return Ok((std::fs::read(&self.config.base)?, Vec::new()));
            };
            let mut own = base.clone();
            own.apply(&changes);
            Ok((base.to_bytes(), own.to_bytes()))
        })
    }

    /// Inside, the git folder lies elsewhere. So what depends on its place is settled here, as it holds outside.
    fn base_config(&self, shared: Config, includes: &[MatchedInclude]) -> Config {
        let include = |matched: &MatchedInclude| Entry::new("include.path", files::bytes(&matched.file));
        let mut entries: Vec<_> = includes.iter().filter(|matched| !matched.local).map(include).collect();
        for mut entry in shared.0.into_iter().filter(|entry| !MAINS_OWN.contains(&&entry.name[..])) {
            if let Some(matched) = includes.iter().find(|matched| matched.local && matched.entry == entry) {
                entry = include(matched);
            } else if let Some(path) =
                entry.value.as_ref().filter(|path| entry.is_include() && !matches!(path.first(), Some(b'~' | b'%')))
            {
                entry.value = Some(files::bytes(&self.repo.common.join(files::path(path))).to_vec());
            }
            entries.push(entry);
        }
        // Housekeeping would try to remove shared objects.
        entries.extend([Entry::new("gc.auto", "0"), Entry::new("maintenance.auto", "false")]);
        Config(entries)
    }

    /// Copies to the shared config what must hold outside too. If that is locked, the next call does it.
    pub(super) fn publish_config(&self) -> io::Result<()> {
        let mut changes = self.config.steady(|| own_changes(&self.config))?;
        changes.retain(|name, values| match name.strip_prefix(b"branch.") {
            Some(rest) => memchr::memrchr(b'.', rest).is_some_and(|dot| self.may_move(&rest[..dot])),
            None => name == WORKTREE_CONFIG.as_bytes() && values == &[Some(b"true".to_vec())],
        });
        if changes.is_empty() {
            return Ok(());
        }
        let shared = self.repo.common.join("config");
        let published = lockfile::rewrite(&shared, &self.draft("config"), Duration::ZERO, |draft| {
            if changes.contains_key(WORKTREE_CONFIG.as_bytes()) {
                self.move_mains_own(draft)?;
            }
            config::edit(draft, &changes)
        });
        published.or_else(|error| if is(&error, Errno::BUSY) { Ok(()) } else { Err(error) })
    }

    /// With `extensions.worktreeConfig`, these would apply to every worktree. Git moves them aside too when it sets that.
    fn move_mains_own(&self, draft: &std::path::Path) -> io::Result<()> {
        let shared = Config::read(draft)?;
        let mut moved = shared.values();
        moved.retain(|name, _| MAINS_OWN.contains(&&name[..]) && (name != b"core.bare" || shared.is_true("core.bare")));
        if moved.is_empty() {
            return Ok(());
        }
        config::edit(&self.repo.common.join("config.worktree"), &moved)?;
        config::edit(draft, &moved.into_keys().map(|name| (name, Vec::new())).collect())
    }
}

pub fn own_changes(config: &Generated) -> io::Result<Values> {
    if !config.is_edited() {
        return Ok(Values::new());
    }
    Ok(Config::read(&config.file)?.changes_from(&Config::read(&config.base)?))
}
