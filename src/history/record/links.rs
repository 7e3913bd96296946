//! Finds the other names of a file, which change with it.

use super::caches::Caches;
use crate::history::site::History;
use crate::history::state::{Area, Key};
use rustc_hash::FxHashMap;
use rustix::fs::FileType;
use smallvec::SmallVec;

/// That takes a walk of the worktree, so it is done only once a step changes such a file in place.
#[derive(Default)]
pub struct Links(Option<FxHashMap<u64, SmallVec<[Key; 1]>>>);

impl Links {
    pub fn other_names(&mut self, history: &History, caches: &mut Caches, key: &Key) -> Vec<Key> {
        let Some(stat) = history.path(key).stat().ok().filter(|_| key.area() == Area::Worktree) else {
            return Vec::new();
        };
        let names = self.0.get_or_insert_with(|| walk(history, caches)).get(&stat.identity.inode);
        names.into_iter().flatten().filter(|name| *name != key).cloned().collect()
    }

    pub fn look_again(&mut self) {
        self.0 = None;
    }
}

fn walk(history: &History, caches: &mut Caches) -> FxHashMap<u64, SmallVec<[Key; 1]>> {
    let (mut names, mut folders) =
        (FxHashMap::<_, SmallVec<_>>::default(), vec![Key::new(Area::Worktree, "".as_ref())]);
    while let Some(folder) = folders.pop() {
        for entry in history.path(&folder).list().unwrap_or_default() {
            let key = folder.join(&entry.name);
            match entry.kind {
                FileType::RegularFile => names.entry(entry.inode).or_default().push(key),
                FileType::Directory if !caches.is_cache(history, key.path()) => folders.push(key),
                _ => {}
            }
        }
    }
    names.retain(|_, names| names.len() > 1);
    names
}
