//! Which checkout a logged path lies in. The log outlives worktrees, so their places are noted beside it.

use super::log_dir;
use crate::repo::{Repo, Worktree};
use crate::sys::files;
use rustc_hash::FxHashMap;
use std::io;
use std::path::{Path, PathBuf};

const NOTES: &str = "worktrees";

#[derive(Clone)]
pub struct Checkouts {
    /// From each top folder to a short name for people, which no other has.
    labels: FxHashMap<Vec<u8>, String>,
    /// The lengths of those folders' paths, longest first, since checkouts nest.
    lengths: Vec<usize>,
}

/// Notes that events may name this worktree.
pub fn note_worktree(repo: &Repo, worktree: &Worktree) -> io::Result<()> {
    let dir = log_dir(repo).join(NOTES);
    files::make_private_dir(&dir)?;
    let note = dir.join(files::hashed_name(files::bytes(&worktree.path)));
    if note.exists() { Ok(()) } else { files::replace(&note, files::bytes(&worktree.path), files::mode_for(&note)) }
}

/// Each worktree that events may name, be it still there or not.
pub fn noted(repo: &Repo) -> Vec<PathBuf> {
    let notes = files::children(&log_dir(repo).join(NOTES)).unwrap_or_default();
    notes.iter().filter_map(|note| Some(files::path(&files::read_limited(note, 8192).ok()?).to_owned())).collect()
}

pub fn forget_worktree(repo: &Repo, worktree: &Worktree) -> io::Result<()> {
    files::remove_tree(&log_dir(repo).join(NOTES).join(files::hashed_name(files::bytes(&worktree.path))))
}

impl Checkouts {
    /// A worktree that cannot be found out is shown by its full path.
    pub fn of(repo: &Repo) -> Self {
        Self::new(
            repo.main.as_deref(),
            repo.worktrees().into_iter().flatten().map(|worktree| worktree.path).chain(noted(repo)),
        )
    }

    pub fn new(main: Option<&Path>, worktrees: impl IntoIterator<Item = PathBuf>) -> Self {
        // Beside `shop`, the folder of the worker `login` is `shop.login`.
        let beside_main = main.map(|main| [files::bytes(main), b"."].concat());
        let name = |top: &Path| {
            let rest = beside_main.as_ref().and_then(|start| files::bytes(top).strip_prefix(&start[..]));
            rest.map_or(top, files::path).file_name().unwrap_or_default().to_string_lossy().into_owned()
        };
        let worktrees = worktrees.into_iter().filter(|top| top.is_absolute());
        let mut labels: FxHashMap<_, _> = worktrees.map(|top| (files::bytes(&top).to_vec(), name(&top))).collect();
        let main = main.map(files::bytes);
        labels.extend(main.map(|top| (top.to_vec(), "main".into())));
        let mut uses = FxHashMap::<String, usize>::default();
        for label in labels.values() {
            *uses.entry(label.clone()).or_default() += 1;
        }
        for (top, label) in &mut labels {
            if uses[label] > 1 && Some(top.as_slice()) != main {
                *label = String::from_utf8_lossy(top).into_owned();
            }
        }
        let mut lengths: Vec<usize> = labels.keys().map(Vec::len).collect();
        lengths.sort_unstable_by(|a, b| b.cmp(a));
        lengths.dedup();
        Self { labels, lengths }
    }

    /// The label of the innermost checkout that holds `path`, and the path within it.
    pub fn locate<'p>(&self, path: &'p Path) -> Option<(&str, &'p Path)> {
        let all = files::bytes(path);
        self.lengths.iter().find_map(|&length| match all.split_at_checked(length)? {
            (top, [b'/', rel @ ..] | rel @ []) => Some((self.labels.get(top)?.as_str(), files::path(rel))),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_checkout_counts_and_no_two_share_a_label() {
        let worktrees = ["/r/.w/a", "/r/.w/a", "/x/b", "/y/b", "/x/main"].map(PathBuf::from);
        let checkouts = Checkouts::new(Some(Path::new("/r")), worktrees);
        let shown = |path| checkouts.locate(Path::new(path)).map(|(label, rel)| format!("{label}:{}", rel.display()));
        for (path, expected) in [
            ("/r/f", "main:f"),
            ("/r", "main:"),
            ("/r/.w/a/d/f", "a:d/f"),
            ("/r/.w/ab", "main:.w/ab"),
            ("/y/b/f", "/y/b:f"),
            ("/x/main/f", "/x/main:f"),
        ] {
            assert_eq!(shown(path).as_deref(), Some(expected));
        }
        assert_eq!(shown("/rr/f"), None);
    }
}
