//! Variables that name folders of one checkout, for a command that is to run in another.

use super::Record;
use super::dotenv::OwnValue;
use crate::repo::{Repo, Worktree};
use crate::sys::{files, process};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Each holds one folder, or several with colons between them.
const VARIABLES: [&str; 4] = ["VIRTUAL_ENV", "PATH", "PYTHONPATH", "NODE_PATH"];

/// Where this process's variables name main's dependencies, the values that name the worktree's.
pub fn for_worker(repo: &Repo, worktree: &Worktree, record: &Record) -> Vec<(&'static str, OsString)> {
    let Some(main) = &repo.main else { return Vec::new() };
    // The entry in main may be a symlink, and the variable name what it leads to.
    let active = process::variable("VIRTUAL_ENV").map(PathBuf::from).filter(|venv| !venv.starts_with(&worktree.path));
    let alias = active.as_ref().and_then(|venv| {
        let real = files::resolve(venv);
        Some((venv, record.entries().find(|(root, _)| files::resolve(&main.join(root)) == real)?.0))
    });
    moved(&Vec::from_iter(env::vars_os()), |path| {
        let by_alias = alias.and_then(|(venv, root)| Some(files::join(root, path.strip_prefix(venv).ok()?)));
        let rel = by_alias.or_else(|| Some(path.strip_prefix(main).ok()?.to_owned()))?;
        record.find(&rel).map(|_| worktree.path.join(&rel)).filter(|twin| twin.is_dir())
    })
}

/// A shell may have exported main's dotenv file, as direnv does, and a variable that is set wins over the worker's copy.
pub fn own_values(values: Vec<OwnValue>) -> Vec<(String, OsString)> {
    let is_exported =
        |value: &OwnValue| process::variable(&value.key).is_some_and(|it| files::bytes(&it) == value.mains);
    values.into_iter().filter(is_exported).map(|value| (value.key, files::path(&value.own).into())).collect()
}

/// The variables in which `new_place` moves a folder.
fn moved(
    variables: &[(OsString, OsString)], new_place: impl Fn(&Path) -> Option<PathBuf>,
) -> Vec<(&'static str, OsString)> {
    let variable = |name| {
        let (_, old) = variables.iter().find(|(set, _)| set == name)?;
        let new = env::join_paths(env::split_paths(old).map(|path| new_place(&path).unwrap_or(path))).ok()?;
        (new != *old).then_some((name, new))
    };
    VARIABLES.into_iter().filter_map(variable).collect()
}
