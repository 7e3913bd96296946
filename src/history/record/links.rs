//! Finds the other names of a file, which change with it.

use crate::history::site::History;
use crate::history::state::{Area, Key};
use rustc_hash::FxHashMap;
use rustix::fs::FileType;
use smallvec::SmallVec;

type Names = FxHashMap<u64, SmallVec<[Key; 1]>>;

/// That takes a walk of the worktree, so it is done only once a step changes such a file in place.
#[derive(Default)]
pub struct Links(Option<Names>);

impl Links {
    pub fn names_of(&mut self, history: &History, key: &Key) -> Vec<Key> {
        let Some(stat) = history.path(key).stat().ok().filter(|_| key.area() == Area::Worktree) else {
            return Vec::new();
        };
        let names = self.0.get_or_insert_with(|| walk(history)).get(&stat.identity.inode);
        names.map(|names| names.to_vec()).unwrap_or_default()
    }

    pub fn look_again(&mut self) {
        self.0 = None;
    }
}

fn walk(history: &History) -> Names {
    let (mut names, mut folders) = (Names::default(), vec![Key::new(Area::Worktree, "".as_ref())]);
    while let Some(folder) = folders.pop() {
        for entry in history.path(&folder).list().unwrap_or_default() {
            let key = folder.join(&entry.name);
            match entry.kind {
                FileType::RegularFile => names.entry(entry.inode).or_default().push(key),
                FileType::Directory if history.generated.kind_of(key.path(), None).is_none() => folders.push(key),
                _ => {}
            }
        }
    }
    names.retain(|_, names| names.len() > 1);
    names
}
