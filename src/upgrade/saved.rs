//! Formats 1 and 2 kept what writes by main's path left or replaced: a folder for each file, with its `path` and a file
//! for each version, named by its time in nanoseconds. They become the sightings of one step.

use crate::history::state::{Area, Key, PathState};
use crate::history::step::{Change, Kind, Step};
use crate::history::store::drafts::DraftFile;
use crate::history::store::{Journal, Store};
use crate::sys::{Stat, files, optional};
use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Deletes `old` afterwards. If that is cut short, the same versions come again, and each is still listed once.
pub fn convert(old: &Path, store: &Store) -> io::Result<()> {
    let nothing_is_swept = store.contents.lock_file()?;
    nothing_is_swept.lock_shared()?;
    let mut step = Step::new(Kind::Background, "treeguard: versions that an earlier release saved".into());
    for folder in files::children(old)? {
        let Some(path) = optional(fs::read(folder.join("path")))? else { continue };
        for version in files::children(&folder)? {
            let Some(time) = version.file_name().and_then(|name| name.to_str()?.parse().ok()) else { continue };
            let file = File::open(&version)?;
            let Some(PathState::File(mut state)) = PathState::of(Some(&Stat::of(&file)?)) else { continue };
            state.content = Some(store.contents.put(&file, state.stamp.size())?);
            step.changes.push(Change::sighting(
                Key::new(Area::Worktree, files::path(&path)),
                time,
                PathState::File(state),
            ));
        }
    }
    if !step.changes.is_empty() {
        step.changes.sort_by_key(|change| change.time);
        let draft = DraftFile::begin(store)?;
        step.number = draft.number;
        Journal(store).append(&mut step)?;
        draft.remove(store)?;
        rustix::fs::syncfs(&nothing_is_swept)?;
    }
    files::remove_tree(old)
}
