//! What lies in a worktree beyond its own git's sight: ignored files, submodules and other repositories.

use crate::error::{Error, Result};
use crate::fleet::git::in_git_dir;
use crate::repo::Git;
use crate::repo::generated::Generated;
use crate::sys::files;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Nested {
    pub ignored: Vec<PathBuf>,
    /// Those that hold work of their own.
    pub repositories: Vec<PathBuf>,
}

/// Adds what the repository at `top/rel` ignores, and looks into its submodules. `passed_over` counts as caches do.
pub fn survey(top: &Path, rel: &Path, passed_over: &BTreeSet<PathBuf>, found: &mut Nested) -> Result<()> {
    let git = || Git::at(&files::join(top, rel));
    let options =
        ["--porcelain", "-z", "--ignored=matching", "--untracked-files=all", "--no-renames", "--ignore-submodules=all"];
    let status = git().env("LC_ALL", "C").arg("status").args(options).output()?;
    if !status.status.success() {
        return Err(Git::failure(&status));
    }
    // Git only warns of a folder that it cannot read, and reports none of the work in it.
    if let Some(warning) =
        String::from_utf8_lossy(&status.stderr).lines().find(|line| line.contains("Permission denied"))
    {
        let problem = warning.trim_start_matches("warning: ");
        return Err(Error::refusal(format!("cannot tell what {} holds: {problem}", top.display()))
            .hint("make that readable, or move it away"));
    }
    for entry in status.stdout.split(|&byte| byte == 0) {
        let Some(path) = entry.strip_prefix(b"!! ") else { continue };
        let path = files::normalize(&rel.join(files::path(path)));
        let is_spared = |above: &Path| above != path && passed_over.contains(above);
        if !files::prefixes(&path).any(is_spared) && has_content(top, &path, passed_over, &mut found.repositories) {
            found.ignored.push(path);
        }
    }
    for entry in git().args(["ls-files", "--stage", "-z"]).paths()? {
        let Some(gitlink) = files::bytes(&entry).strip_prefix(b"160000 ") else { continue };
        let path = rel.join(files::path(gitlink.splitn(2, |&byte| byte == b'\t').last().unwrap_or_default()));
        let folder = top.join(&path);
        if !folder.join(".git").exists() {
            // Git does not look into the folder of a submodule that is not checked out.
            found.ignored.extend((!files::children(&folder).is_ok_and(|all| all.is_empty())).then_some(path));
        } else if holds_work(&folder) {
            found.repositories.push(path);
        } else {
            survey(top, &path, passed_over, found)?;
        }
    }
    Ok(())
}

/// Whether anything but caches and empty folders is there. Notes the repositories with work that it meets.
fn has_content(top: &Path, rel: &Path, passed_over: &BTreeSet<PathBuf>, repositories: &mut Vec<PathBuf>) -> bool {
    let path = top.join(rel);
    if path.ends_with(".DS_Store") || passed_over.contains(rel) {
        return false;
    }
    if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        return true;
    }
    if path.join(".git").exists() {
        repositories.extend(holds_work(&path).then(|| rel.to_owned()));
        return true;
    }
    if Generated::by_looks(&path).is_some() {
        find_repositories(top, rel, repositories);
        return false;
    }
    let Ok(entries) = path.read_dir() else { return true };
    let names: Vec<_> = entries.flatten().map(|entry| entry.file_name()).collect();
    names.iter().filter(|name| has_content(top, &rel.join(name), passed_over, repositories)).count() > 0
}

/// An install may have cloned a repository, in which someone has then worked.
fn find_repositories(top: &Path, rel: &Path, repositories: &mut Vec<PathBuf>) {
    let entries = Vec::from_iter(top.join(rel).read_dir().into_iter().flatten().flatten());
    if entries.iter().any(|entry| entry.file_name() == ".git") {
        if top.join(rel).join(".git/HEAD").exists() && holds_work(&top.join(rel)) {
            repositories.push(rel.to_owned());
        }
        return;
    }
    for entry in entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        find_repositories(top, &rel.join(entry.file_name()), repositories);
    }
}

/// Where git cannot say, it does: a worktree that the worker made is known to git only inside the guard.
fn holds_work(checkout: &Path) -> bool {
    let git = || Git::at(checkout).args(["--git-dir=.git", "--work-tree=."]);
    let status = git().args(["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none"]).run();
    !status.is_ok_and(|changes| changes.is_empty()) || has_unpushed(git())
}

fn has_unpushed(git: Git) -> bool {
    let own =
        ["rev-list", "-1", "--ignore-missing", "HEAD", "refs/stash", "--branches", "--not", "--remotes", "--tags"];
    !git.args(own).arg("--").run().is_ok_and(|commits| commits.is_empty())
}

/// A worktree's submodules have their own git folders, which go with it, checked out or not.
pub fn unpushed_modules(git_dir: &Path) -> io::Result<Vec<PathBuf>> {
    fn search(dir: &Path, name: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
        let mut inner = dir.to_owned();
        if dir.join("HEAD").is_file() && dir.join("objects").is_dir() {
            found.extend(has_unpushed(in_git_dir(dir).arg("--work-tree=.")).then(|| name.to_owned()));
            inner.push("modules");
        }
        for child in files::children(&inner)?.iter().filter(|child| !child.is_symlink()) {
            search(child, &name.join(child.file_name().unwrap_or_default()), found)?;
        }
        Ok(())
    }
    let mut found = Vec::new();
    search(&git_dir.join("modules"), Path::new(""), &mut found)?;
    Ok(found)
}
