//! A repository that several users share through `core.sharedRepository`. They share the log and the locks, while each
//! worker's own state stays closed to all but its user.

use super::config::Config;
use crate::sys::{Stat, files};
use std::io;
use std::path::Path;

/// The folders of the state folder in which every user's workers put something, each after its parent.
const COMMON: [&str; 5] = ["", "log", "log/worktrees", "moving", "workers"];

pub(super) fn lets_the_group_write(config: &Config) -> bool {
    const NAME: &str = "core.sharedrepository";
    let Some(value) = config.last(NAME).and_then(|value| str::from_utf8(value).ok()) else { return false };
    match (value, u32::from_str_radix(value, 8)) {
        ("group" | "all" | "world" | "everybody", _) | (_, Ok(1 | 2)) => true,
        (_, Ok(mode)) => mode & 0o020 != 0,
        _ => config.is_true(NAME),
    }
}

pub(super) fn make_state_dir(dir: &Path) -> io::Result<()> {
    if files::is_closed(dir) {
        let cause = format!("{} has yet to open it to the group, by running any worker once", owner(dir));
        return Err(io::Error::other(cause));
    }
    for rel in &COMMON {
        files::make_shared_dir(&files::join(dir, rel.as_ref()))?;
    }
    Ok(())
}

pub(super) fn owner(path: &Path) -> String {
    let user = Stat::of_path(path).ok().and_then(|found| uzers::get_user_by_uid(found.uid));
    user.map_or("another user".into(), |user| format!("the user {}", user.name().display()))
}

#[test]
fn the_setting_is_read_as_git_reads_it() {
    let is_shared = |value: &str| {
        lets_the_group_write(&Config(vec![super::config::Entry::new("core.sharedrepository", value.as_bytes())]))
    };
    assert_eq!(["group", "true", "1", "2", "all", "0660", "Yes"].map(is_shared), [true; 7]);
    assert_eq!(["umask", "false", "0", "0640", "0600"].map(is_shared), [false; 5]);
}
