//! `WT/.git` as a directory, which shows as a whole repository of its own. `mount --at` needs that: a program that enters
//! its folder is outside the guard, and would follow a gitfile past it.

use crate::concurrency::Cache;
use crate::policy::git_table::MAIN_ENTRY;
use crate::policy::{DotGit, Settings};
use crate::repo::format::Format;
use crate::repo::includes::ConfigOutside;
use crate::repo::{Repo, Worktree};
use crate::sys::{ReadPath, RootedPath, files};
use std::io;
use std::path::{Path, PathBuf};

/// What `.git` is in one guard.
pub struct Shape {
    /// Never `Auto`.
    pub dot_git: DotGit,
    /// It was left to `auto`, and nothing stands in a directory's way.
    pub could_be_directory: bool,
    /// Where a directory was wanted: a config file that git would include differently with one.
    pub obstacle: Option<PathBuf>,
}

impl Shape {
    pub fn of(repo: &Repo, worktree: &Worktree, settings: &Settings, outside: &ConfigOutside) -> Self {
        let format = Format::of(repo);
        let is_linked = worktree.path.join(".git").is_symlink();
        let is_possible = !(settings.native_worktree || format.reftable || format.relative_parts || is_linked);
        let is_auto = settings.dot_git == DotGit::Auto;
        let is_wanted =
            is_possible && (settings.dot_git == DotGit::Directory || (is_auto && settings.prefers_directory));
        let is_directory = is_wanted && (!is_auto || outside.obstacle.is_none());
        Self {
            dot_git: if is_directory { DotGit::Directory } else { DotGit::File },
            could_be_directory: is_auto && is_possible && outside.obstacle.is_none(),
            obstacle: outside.obstacle.clone().filter(|_| is_wanted),
        }
    }
}

/// Makes the files that only the directory has: the way to the submodules, and an entry for main among the worktrees.
pub fn generate(repo: &Repo, worktree: &Worktree, generated: &RootedPath) -> io::Result<()> {
    generated.join("modules").remove_all()?;
    generated.join("modules").symlink(&worktree.admin.join("modules"))?;
    let Some(main) = &repo.main else { return Ok(()) };
    let entry = generated.join(MAIN_ENTRY);
    let gitdir = [files::bytes(main), b"/.git\n"].concat();
    entry.make_dirs(0o755)?;
    for (name, content) in [("gitdir", &gitdir[..]), ("commondir", b"../..\n"), ("locked", b"the main checkout\n")] {
        entry.join(name).replace(content, 0o444)?;
    }
    Ok(())
}

/// `WT/.git/worktrees`, which lists main too, and from where a relative path would lead astray.
pub struct WorktreeList {
    shared: ReadPath,
    generated: ReadPath,
    has_main: bool,
    /// For each other worktree that git knows by a relative path, a `gitdir` file with the full one.
    gitdirs: Cache<PathBuf, ReadPath>,
}

impl WorktreeList {
    pub fn new(repo: &Repo, shared: ReadPath, generated: ReadPath) -> Self {
        Self { shared, generated, has_main: repo.main.is_some(), gitdirs: Cache::new(32) }
    }

    pub fn file(&self, rel: &Path) -> io::Result<ReadPath> {
        let real = self.shared.join(rel);
        if let Some(name) = files::within(rel, &Path::new("worktrees").join(MAIN_ENTRY)) {
            let is_mains = name == "HEAD" || name == "index" || files::bytes(name).starts_with(b"sharedindex.");
            let is_real = is_mains && self.has_main;
            return Ok(if is_real { self.shared.join(name) } else { self.generated.join(MAIN_ENTRY).join(name) });
        }
        if rel.ends_with("gitdir")
            && real.read().is_ok_and(|path| !path.starts_with(b"/"))
            && let Some(other) = real.path().parent().and_then(Worktree::registered_at)
        {
            let make = || ReadPath::in_memory(&[files::bytes(&other.path), b"/.git\n"].concat(), 0o444);
            let file = self.gitdirs.get(&other.path).map_or_else(make, Ok)?;
            self.gitdirs.insert(other.path, file.clone());
            return Ok(file);
        }
        Ok(real)
    }
}
