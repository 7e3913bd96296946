//! What git's settings in a worktree owe to the place of its git folder, which inside a guard may be `WT/.git`.

use super::config::Entry;
use super::ignored::as_glob;
use super::{Git, Repo, Worktree};
use crate::error::Result;
use crate::sys::files;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// An `includeIf "gitdir:…"` that holds for the real git folder, and not for `WT/.git`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LostInclude {
    pub entry: Entry,
    pub file: PathBuf,
    /// Whether that entry is in the repository's own config.
    pub local: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ConfigOutside {
    pub lost: Vec<LostInclude>,
    /// An include that cannot be made up for in the repository's config, so that `.git` must stay a file.
    pub obstacle: Option<PathBuf>,
    /// The names of the settings that are true.
    pub turned_on: BTreeSet<Vec<u8>>,
    /// A number that changes with any setting.
    pub fingerprint: u64,
}

impl ConfigOutside {
    pub fn of(repo: &Repo, worktree: &Worktree) -> Result<Self> {
        let listing =
            Git::at(&worktree.path).args(["config", "--list", "-z", "--show-scope", "--show-origin"]).run()?;
        let fields: Vec<&[u8]> = listing.split(|&byte| byte == 0).collect();
        let mut outside = Self { fingerprint: files::stable_hash(&listing), ..Self::default() };
        // The files that git would not read inside, and the names that they set.
        let mut unread = BTreeSet::new();
        let mut their_names = BTreeSet::new();
        for [scope, origin, text] in fields.as_chunks::<3>().0 {
            let mut parts = text.splitn(2, |&byte| byte == b'\n').map(Vec::from);
            let entry = Entry { name: parts.next().unwrap_or_default(), value: parts.next() };
            if entry.is_true() {
                outside.turned_on.insert(entry.name.clone())
            } else {
                outside.turned_on.remove(&entry.name)
            };
            let Some(origin) = origin.strip_prefix(b"file:").map(|it| worktree.path.join(files::path(it))) else {
                continue;
            };
            let is_users = matches!(*scope, b"system" | b"global");
            let file = included_by(&entry, &origin);
            if unread.contains(&origin) {
                unread.extend(file);
                their_names.extend((is_users && !entry.is_include()).then_some(entry.name));
                continue;
            }
            // A lost include is made up for after all the user's own files, where it would overrule this.
            if is_users && their_names.contains(&entry.name) {
                outside.obstacle = outside.lost.last().map(|lost| lost.file.clone());
            }
            let Some(file) = file.filter(|file| file.exists()) else { continue };
            let local = files::resolve(&origin) == files::resolve(&repo.common.join("config"));
            match [&worktree.admin, &worktree.path.join(".git")].map(|git_dir| holds(&entry, &origin, git_dir)) {
                [true, false] if is_users || local => {
                    unread.insert(file.clone());
                    outside.lost.push(LostInclude { entry, file, local });
                }
                [true, false] | [false, true] => outside.obstacle = Some(file),
                _ => {}
            }
        }
        Ok(outside)
    }
}

fn expand_home(text: &[u8]) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(files::path(text.strip_prefix(b"~/")?)))
}

/// Spelt as git then gives it for an origin.
fn included_by(entry: &Entry, origin: &Path) -> Option<PathBuf> {
    let path = entry.value.as_ref().filter(|_| entry.is_include())?;
    expand_home(path).or_else(|| Some(origin.parent()?.join(files::path(path))))
}

/// False for any condition but one on the git folder.
fn holds(entry: &Entry, origin: &Path, git_dir: &Path) -> bool {
    let condition = entry.name.strip_prefix(b"includeif.").and_then(|rest| rest.strip_suffix(b".path"));
    let condition = String::from_utf8_lossy(condition.unwrap_or_default());
    let Some((kind @ ("gitdir" | "gitdir/i"), pattern)) = condition.split_once(':') else { return false };
    let literal = |dir: &Path| globset::escape(&dir.to_string_lossy());
    let (start, rest) = match pattern.split_once('/') {
        Some(("~", rest)) => (literal(&files::resolve(&std::env::home_dir().unwrap_or_default())), rest),
        Some((".", rest)) => (literal(files::resolve(origin).parent().unwrap_or(origin)), rest),
        Some(("", rest)) => (String::new(), rest),
        _ => ("**".into(), pattern),
    };
    let glob = format!("{start}/{}{}", as_glob(rest), if pattern.ends_with('/') { "**" } else { "" });
    let glob = globset::GlobBuilder::new(&glob).literal_separator(true).case_insensitive(kind == "gitdir/i").build();
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(git_dir))
}
