//! In formats 1 and 2, `remove` moved what git cannot hold to a folder `NAME-DATE-TIME`: `files` from the worktree, the
//! `private` layer with the changed inherited files, and the git folders of submodules in `modules`. That becomes the step
//! of its removal.

use crate::history::removed::Removal;
use crate::history::state::{Area, Content, Key, PathState};
use crate::history::step::{Change, Kind, Step, nanoseconds};
use crate::history::store::{Journal, Store};
use crate::repo::refs::SAVED;
use crate::sys::RootedPath;
use rustix::fs::OFlags;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// `None` for a folder of `new --carry` or `private --drop`, which is no worker's and stays where it is.
pub fn workers_name(old: &Path) -> Option<&str> {
    let name = old.file_name()?.to_str()?;
    let is_number = |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_digit());
    name.rmatch_indices('-').map(|(at, _)| name.split_at(at)).find_map(|(worker, rest)| {
        let mut parts = rest.split('-').skip(1);
        (is_number(parts.next()?, 8) && is_number(parts.next()?, 6)).then_some(worker)
    })
}

pub fn convert(old: &Path, store: &Store) -> io::Result<()> {
    let top = RootedPath::root(old)?;
    let worktree = Key::new(Area::Worktree, "".as_ref());
    let mut step = Step { number: 1, ..Step::new(Kind::Removal, "treeguard remove".into()) };
    let mut found = BTreeMap::new();
    let mut count = 0;
    let mut waiting = vec![
        (top.join("files"), worktree.clone()),
        (top.join("private/files"), worktree),
        (top.join("modules"), Key::in_own_git_dir("modules")),
    ];
    while let Some((folder, above)) = waiting.pop() {
        for entry in folder.list()? {
            let path = folder.join(&entry.name);
            let key = above.join(&entry.name);
            let mut state = match PathState::of(Some(&path.stat()?)) {
                Some(state) => state,
                None => PathState::Link(path.read_link()?.as_path().into()),
            };
            if let Some(file) = state.file_mut() {
                let opened = path.open_to_read(OFlags::PATH)?;
                let size = file.stamp.size();
                count += 1;
                file.content = Some(match file.links {
                    1 => store.contents.move_in(&opened, size, Content::Moved(step.number, count))?,
                    _ => store.contents.put(&opened, size)?,
                });
            } else if state.is_dir() {
                waiting.push((path, key.clone()));
            }
            found.insert(key, state);
        }
    }
    let time = nanoseconds(step.time);
    step.changes = found.into_iter().map(|(key, state)| Change::new(key, time, state, PathState::Absent)).collect();
    Journal(store).append(&mut step)?;
    let saved = format!("{SAVED}/{}", old.file_name().unwrap_or_default().to_string_lossy());
    Removal { saved: Some(saved), ..Removal::found_gone() }.note(store)
}
