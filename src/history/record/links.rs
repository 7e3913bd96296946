//! Finds the other names of a file, which change with it.

use crate::history::site::History;
use crate::history::state::{Area, Key};
use crate::sys::walk::Next;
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
    let mut names = Names::default();
    history.path(&Key::new(Area::Worktree, "".as_ref())).walk(|visited| {
        if visited.entry.kind == FileType::RegularFile {
            names.entry(visited.entry.inode).or_default().push(Key::new(Area::Worktree, visited.rel));
        }
        if visited.is_dir() && history.generated.kind_of(visited.rel, None).is_none() {
            Next::Enter
        } else {
            Next::Skip
        }
    });
    names.retain(|_, names| names.len() > 1);
    names
}
