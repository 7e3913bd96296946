//! Makes each file of a plan in the store first, so that a full disk stops an undo before any change.

use super::plan::{Action, Plan, Source};
use crate::history::query::{ContentFinder, Found};
use crate::history::site::History;
use crate::history::state::{Content, FileState, Key, PathState};
use crate::history::step::nanoseconds;
use crate::sys::{RootedPath, files};
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use rustix::fs::{FileType, Mode, OFlags, Timespec, Timestamps};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

const FOLDER: &str = "undo-staged";
const BLOCK: u64 = 64 << 10;

#[derive(Default)]
pub struct Staged<'p> {
    pub files: BTreeMap<&'p Key, (RootedPath, PathState)>,
    /// Stored files that come back as they are, since the disk has no room for a copy. They leave the store afterwards.
    pub lent: Vec<(Content, u64)>,
}

pub fn clear(history: &History) -> io::Result<()> {
    history.store.path(FOLDER).remove_all()
}

pub fn stage<'p>(finder: &ContentFinder, plan: &'p Plan) -> io::Result<Staged<'p>> {
    let dir = finder.history.store.path(FOLDER);
    dir.remove_all()?;
    dir.make_dirs(0o700)?;
    let dir = RootedPath::root(&dir.path())?;
    let mut staged = Staged::default();
    let mut with_other_names = FxHashMap::<_, RootedPath>::default();
    for (key, action) in &plan.actions {
        crate::interrupt::check()?;
        let place = dir.join(staged.files.len().to_string());
        match (&action.target, &action.source) {
            (PathState::File(file), Source::Copy(found)) => match with_other_names.get(&(file.stamp, file.mode)) {
                Some(first) => place.link_from(first.open_to_read(OFlags::PATH)?)?,
                None => {
                    staged.lent.extend(stage_file(finder, &place, (file, found), action)?);
                    if file.links > 1 {
                        with_other_names.insert((file.stamp, file.mode), place.clone());
                    }
                }
            },
            (PathState::Link(target), _) => place.symlink(target)?,
            (&PathState::Pipe { mode }, _) => {
                place.make_node(FileType::Fifo, mode, 0).and_then(|()| chmod(&place, mode))?
            }
            _ => continue,
        }
        let state = PathState::of(Some(&place.stat()?)).unwrap_or_else(|| action.target.clone());
        staged.files.insert(key, (place, state));
    }
    Ok(staged)
}

/// Returns the content and its size, if that is lent.
fn stage_file(
    finder: &ContentFinder, place: &RootedPath, (file, found): (&FileState, &Found), action: &Action,
) -> io::Result<Option<(Content, u64)>> {
    let store = &finder.history.store;
    let size = file.stamp.size();
    if let &Found::Stored(content @ Content::Moved(..)) = found
        && size > BLOCK
        && !store.disk().has_room_for(size)
    {
        place.link_from(store.contents.path(content).open_to_read(OFlags::PATH)?)?;
        chmod(place, file.mode)?;
        return Ok(Some((content, size)));
    }
    let copy = place.open(OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY, 0o600)?;
    finder.read(found, file.stamp, |source| write_with_holes(source, &copy, size))?;
    rustix::fs::fchmod(&copy, Mode::from_raw_mode(file.mode))?;
    // The disk's own clock is coarse. By that, the file might be no newer than what was built a moment ago.
    let nanos = if action.keeps_its_time { file.stamp.time() } else { nanoseconds(Timestamp::now()) };
    let time = Timespec { tv_sec: nanos.div_euclid(1_000_000_000), tv_nsec: nanos.rem_euclid(1_000_000_000) as _ };
    rustix::fs::futimens(&copy, &Timestamps { last_access: time, last_modification: time })?;
    Ok(None)
}

fn write_with_holes(source: &mut dyn Read, copy: &File, size: u64) -> io::Result<()> {
    let mut buffer = vec![0; BLOCK.min(size) as usize];
    for offset in (0..size).step_by(BLOCK as usize) {
        let block = &mut buffer[..BLOCK.min(size - offset) as usize];
        source.read_exact(block)?;
        if block.iter().any(|&byte| byte != 0) {
            copy.write_all_at(block, offset)?;
        }
    }
    copy.set_len(size)
}

pub fn chmod(path: &RootedPath, mode: u32) -> io::Result<()> {
    Ok(rustix::fs::chmod(files::fd_path(&path.open_to_read(OFlags::PATH)?), Mode::from_raw_mode(mode))?)
}
