//! Finds where the content of each file of a plan is to come from.

use super::plan::{Action, Plan, Source};
use crate::history::query::{ContentFinder, Found};
use crate::history::state::{Content, FileState, Key, PathState};
use rustc_hash::FxHashMap;

impl Plan {
    /// A file that was moved, and whose old content is not kept, stays where it is.
    pub(super) fn spare_last_copies(&mut self, finder: &ContentFinder) {
        let files = self.actions.iter().filter_map(|(key, action)| Some((action.now.file()?.stamp.id(), key)));
        let places = FxHashMap::from_iter(files);
        let mut skipped = Vec::new();
        for (key, file) in self.actions.iter().filter_map(|(key, action)| Some((key, action.target.file()?))) {
            if let Some(&place) = places.get(&file.stamp.id())
                && place != key
                && finder.find(file).is_none()
            {
                skipped.push(place.clone());
            }
        }
        for key in skipped {
            self.give_up(key);
        }
    }

    /// Gives up each path for which there is none.
    pub(super) fn find_sources(&mut self, finder: &ContentFinder) {
        for (key, action) in &mut self.actions {
            let found = action.now.file().filter(|_| !key.is_index()).and_then(|now| finder.find(now));
            action.is_stored = matches!(found, Some(Found::Stored(Content::Hashed(_))));
        }
        // What is to go can be moved instead, unless a file is to take the place of a folder above it.
        let is_free = |(key, action): &(&Key, &Action)| {
            let mut above = std::iter::successors(key.parent(), Key::parent).filter_map(|dir| self.actions.get(&dir));
            action.target == PathState::Absent
                && above.all(|dir| dir.target == PathState::Absent || dir.target.is_dir())
        };
        let mut going = FxHashMap::<_, Vec<_>>::default();
        for (key, now) in self.actions.iter().filter(is_free).filter_map(|(key, it)| Some((key, it.now.file()?))) {
            going.entry((key.area(), now.stamp)).or_default().push((key, now));
        }
        let mut sources = Vec::new();
        for (key, action) in &self.actions {
            let source = match &action.target {
                PathState::File(target) => {
                    // A new mode would reach the file's other names too.
                    let serves = |at: &Key, now: &FileState| {
                        now.stamp == target.stamp
                            && (now.mode == target.mode || (now.links, target.links) == (1, 1))
                            && finder.has_content_of(target, at, now)
                    };
                    let same_file = going.get_mut(&(key.area(), target.stamp));
                    if action.now.file().is_some_and(|now| serves(key, now)) {
                        Some(Source::Itself)
                    } else if let Some((from, _)) = same_file.and_then(|all| all.pop_if(|(at, now)| serves(at, now))) {
                        sources.push((from.clone(), Some(Source::MovedAway)));
                        Some(Source::Move(from.clone()))
                    } else {
                        finder.find(target).map(Source::Copy)
                    }
                }
                PathState::Unknown => None,
                _ => continue,
            };
            sources.push((key.clone(), source));
        }
        for (key, source) in sources {
            match source {
                Some(source) => drop(self.actions.entry(key).and_modify(|action| action.source = source)),
                None => self.give_up(key),
            }
        }
    }

    /// Gives up a path, with the other end of its rename.
    pub(super) fn give_up_both_ends(&mut self, key: Key) {
        let other_end = match self.actions.get(&key).map(|action| &action.source) {
            Some(Source::Move(from)) => Some(from.clone()),
            Some(Source::MovedAway) => {
                let leads_here = |action: &Action| matches!(&action.source, Source::Move(from) if *from == key);
                self.actions.iter().find(|(_, action)| leads_here(action)).map(|(to, _)| to.clone())
            }
            _ => None,
        };
        for key in other_end.into_iter().chain([key]) {
            self.give_up(key);
        }
    }
}
