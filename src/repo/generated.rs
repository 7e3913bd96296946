//! Which folders of a checkout a tool can make again. The history does not record them, `remove` does not keep them, and
//! the log and `status` show all changes to one as a single line.

use super::Tracked;
use super::ignored::Ignored;
use crate::concurrency::Memo;
use crate::sys::files;
use crate::sys::stat::stamp_of;
use rustc_hash::FxHashSet;
use std::path::{Path, PathBuf};

const CACHES: &str = "__pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .nox .cache .gradle .next .nuxt .turbo .nx \
    .parcel-cache .svelte-kit .angular .pnpm-store .vite .vite-temp";
/// A folder of any name that holds one of these files says of itself what it is.
const MARKS: [(&str, Generated); 2] = [("pyvenv.cfg", Generated::Dependencies), (CACHE_TAG, Generated::Cache)];
pub const CACHE_TAG: &str = "CACHEDIR.TAG";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generated {
    /// An install makes it. People and agents sometimes change a few of its files by hand.
    Dependencies,
    /// Running a tool fills it.
    Cache,
}

impl Generated {
    /// No name here is one that people give a folder of their own, as `vendor`, `deps` and `build` are.
    pub const DEPENDENCIES: [&str; 2] = ["node_modules", ".venv"];

    /// What a folder's name alone suggests.
    pub fn by_name(dir: &Path) -> Option<Self> {
        let name = dir.file_name()?.to_str()?;
        if Self::DEPENDENCIES.contains(&name) {
            return Some(Self::Dependencies);
        }
        CACHES.split(' ').any(|cache| cache == name).then_some(Self::Cache)
    }

    /// What a file's name says of the folder that holds it.
    pub fn by_mark(file: &Path) -> Option<Self> {
        MARKS.iter().find(|(mark, _)| file.ends_with(mark)).map(|(_, kind)| *kind)
    }

    /// What the name of a real folder, or a mark in it, suggests.
    pub fn by_looks(dir: &Path) -> Option<Self> {
        Self::by_name(dir).or_else(|| MARKS.iter().find(|(mark, _)| dir.join(mark).is_file()).map(|(_, kind)| *kind))
    }
}

/// Those of one checkout.
pub struct GeneratedFolders {
    checkout: PathBuf,
    index: PathBuf,
    ignored: Ignored,
    /// The folders that hold a tracked file at any depth, by the index's stamp.
    tracked: Memo<u64, FxHashSet<PathBuf>>,
}

impl GeneratedFolders {
    pub fn new(checkout: &Path, git_dir: &Path, common: &Path) -> Self {
        let ignored = Ignored::new(checkout, common);
        let tracked = Memo::default();
        Self { checkout: checkout.to_owned(), index: git_dir.join("index"), ignored, tracked }
    }

    /// `above` is the answer for the folder's parent. What lies in a generated folder is generated too, but for a
    /// repository, which may hold anyone's work.
    pub fn kind_of(&self, dir: &Path, above: Option<Generated>) -> Option<Generated> {
        let real = self.checkout.join(dir);
        match above {
            _ if dir.ends_with(".git") => None,
            Some(Generated::Dependencies) if !is_repository(&real) => Generated::by_name(dir).or(above),
            Some(Generated::Cache) if !is_repository(&real) => above,
            Some(_) => None,
            None => Generated::by_looks(&real).filter(|_| self.may_be_generated(dir)),
        }
    }

    /// Whether git ignores the folder and has nothing in it. Where git cannot say, it counts as work.
    pub fn may_be_generated(&self, dir: &Path) -> bool {
        let read = || Tracked::of(&self.checkout).map(|tracked| tracked.folders());
        self.ignored.matches_in_repository(dir, true)
            && !is_repository(&self.checkout.join(dir))
            && self.tracked.get(stamp_of(&self.index), read).is_ok_and(|folders| !folders.contains(dir))
    }

    /// As `kind_of`, for a caller that has not asked about the folders above.
    pub fn kind_at(&self, dir: &Path) -> Option<Generated> {
        files::prefixes(dir).fold(None, |above, dir| self.kind_of(dir, above))
    }

    pub fn ignored(&self) -> &Ignored {
        &self.ignored
    }
}

fn is_repository(dir: &Path) -> bool {
    dir.join(".git").symlink_metadata().is_ok()
}

#[test]
fn a_folder_with_anyones_work_in_it_is_not_generated() {
    let top = tempfile::tempdir().unwrap();
    let files = "node_modules/a/index.js node_modules/clone/.git/HEAD node_modules/.cache/a deps/a vendor/a venv/a \
        env/pyvenv.cfg target/CACHEDIR.TAG tracked/node_modules/a .next/a";
    for file in files.split_whitespace().map(|file| top.path().join(file)) {
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, "").unwrap();
    }
    std::fs::write(top.path().join(".gitignore"), "node_modules\ndeps\nvendor\nvenv\nenv\ntarget\n").unwrap();
    for args in [&["init", "-q"][..], &["add", "-f", "tracked"]] {
        super::Git::at(top.path()).args(args).run().unwrap();
    }

    let folders = GeneratedFolders::new(top.path(), &top.path().join(".git"), &top.path().join(".git"));
    let kind = |dir: &str| folders.kind_at(dir.as_ref());
    assert_eq!(["node_modules", "node_modules/a", "env"].map(kind), [Some(Generated::Dependencies); 3]);
    assert_eq!(["target", "node_modules/.cache"].map(kind), [Some(Generated::Cache); 2]);
    for dir in
        ["deps", "vendor", "venv", ".next", "tracked/node_modules", "node_modules/clone", "node_modules/clone/src"]
    {
        assert_eq!(kind(dir), None, "{dir}");
    }
}
