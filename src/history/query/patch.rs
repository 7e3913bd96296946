//! What steps changed in the worktree's files, as a patch. The two trees exist only in memory.

use super::finder::ContentFinder;
use super::net::net_changes;
use crate::error::{Context, Result};
use crate::history::state::{Area, PathState};
use crate::history::step::Step;
use crate::policy::Hidden;
use crate::sys::files;
use git2::{Diff, DiffFormat, DiffOptions, DiffStatsFormat, Index, IndexEntry, IndexTime, Odb, Repository};
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 16 << 20;
const LONGEST_BAR: u64 = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Text,
    /// With the content of binary files, as `git apply` needs it.
    Binary,
    Stat,
}

#[derive(Default)]
pub struct Patch {
    pub text: Vec<u8>,
    /// Each changed file, with its added and deleted lines unless it is binary.
    pub files: Vec<(PathBuf, Option<(u64, u64)>)>,
    /// Files that are too large, or whose content is not kept.
    pub left_out: Vec<PathBuf>,
}

impl Patch {
    pub fn of(finder: &ContentFinder, steps: &[&Step], paths: &[PathBuf], hidden: &Hidden, form: Form) -> Result<Self> {
        Self::make(finder, steps, paths, hidden, form).context("cannot make the patch")
    }

    fn make(
        finder: &ContentFinder, steps: &[&Step], paths: &[PathBuf], hidden: &Hidden, form: Form,
    ) -> std::result::Result<Self, git2::Error> {
        let odb = Odb::new()?;
        odb.add_new_mempack_backend(1)?;
        let repo = Repository::from_odb(odb)?;
        let mut sides = [Index::new()?, Index::new()?];
        let mut patch = Self::default();
        for (key, states) in net_changes(steps, paths) {
            if key.area() != Area::Worktree || hidden.covers(key.path()) {
                continue;
            }
            let [Some(old), Some(new)] = states.map(|state| as_blob(finder, state)) else {
                patch.left_out.push(key.path().to_owned());
                continue;
            };
            for (side, (mode, bytes)) in sides.iter_mut().zip([old, new]).filter_map(|(side, it)| Some((side, it?))) {
                // Git has no place for a path within a `.git`.
                let entry = entry(key.path(), mode, repo.blob(&bytes)?);
                if side.add(&entry).is_err() && patch.left_out.last().is_none_or(|last| last != key.path()) {
                    patch.left_out.push(key.path().to_owned());
                }
            }
        }
        let mut options = DiffOptions::new();
        let mut diff =
            repo.diff_index_to_index(&sides[0], &sides[1], Some(options.show_binary(form == Form::Binary)))?;
        diff.find_similar(Some(git2::DiffFindOptions::new().renames(true).exact_match_only(true)))?;
        patch.describe(&diff, form).map(|()| patch)
    }

    fn describe(&mut self, diff: &Diff, form: Form) -> std::result::Result<(), git2::Error> {
        for (at, delta) in diff.deltas().enumerate() {
            let patch = git2::Patch::from_diff(diff, at)?.filter(|patch| !patch.delta().flags().is_binary());
            let lines = patch.map(|patch| patch.line_stats()).transpose()?;
            let path = files::path(delta.new_file().path_bytes().unwrap_or_default()).to_owned();
            self.files.push((path, lines.map(|(_, added, deleted)| (added as u64, deleted as u64))));
        }
        if form == Form::Stat {
            self.text = [stat_rows(&self.files), diff.stats()?.to_buf(DiffStatsFormat::SHORT, 0)?.to_vec()].concat();
            return Ok(());
        }
        diff.print(DiffFormat::Patch, |_, _, line| {
            self.text.extend(matches!(line.origin(), '+' | '-' | ' ').then_some(line.origin() as u8));
            self.text.extend(line.content());
            true
        })
    }
}

/// Git's mode and the content, if git would have an entry for it. The outer `None` means that it cannot be shown.
fn as_blob(finder: &ContentFinder, state: &PathState) -> Option<Option<(u32, Vec<u8>)>> {
    Some(match state {
        PathState::File(file) if file.stamp.size() > LARGEST_FILE => return None,
        PathState::File(file) => Some((if file.mode & 0o100 == 0 { 0o100644 } else { 0o100755 }, finder.bytes(file)?)),
        PathState::Link(target) => Some((0o120000, target.bytes().to_vec())),
        PathState::Unknown => return None,
        _ => None,
    })
}

fn entry(path: &Path, mode: u32, id: git2::Oid) -> IndexEntry {
    let time = IndexTime::new(0, 0);
    let path = files::bytes(path).to_vec();
    IndexEntry {
        ctime: time,
        mtime: time,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path,
    }
}

/// As `git diff --stat` has them. libgit2's own rows show a plus for a file that has only lost lines.
fn stat_rows(changed: &[(PathBuf, Option<(u64, u64)>)]) -> Vec<u8> {
    let width = changed.iter().map(|(path, _)| files::bytes(path).len()).max().unwrap_or(0);
    let most =
        changed.iter().filter_map(|(_, lines)| *lines).map(|(added, deleted)| added + deleted).max().unwrap_or(0);
    let bar = |sign: &str, lines: u64| sign.repeat((lines * LONGEST_BAR).div_ceil(most.max(LONGEST_BAR)) as usize);
    let mut text = Vec::new();
    for (path, lines) in changed {
        let change = match *lines {
            Some((added, deleted)) => {
                format!("{:>2$} {}", added + deleted, bar("+", added) + &bar("-", deleted), most.to_string().len())
            }
            None => "Bin".into(),
        };
        let padding = " ".repeat(width - files::bytes(path).len());
        text.extend(
            [b" ", files::bytes(path), padding.as_bytes(), b" | ", change.trim_end().as_bytes(), b"\n"].concat(),
        );
    }
    text
}

#[test]
fn a_bar_has_only_the_signs_of_what_happened() {
    let rows = stat_rows(&[("gone".into(), Some((0, 1))), ("a".into(), Some((100, 0))), ("b".into(), None)]);
    assert_eq!(
        String::from_utf8(rows).unwrap(),
        format!(" gone |   1 -\n a    | 100 {}\n b    | Bin\n", "+".repeat(50))
    );
}
