//! Lists a file, or a folder with all that it holds.

use crate::sys::optional;
use crate::sys::walk::Next;
use crate::sys::{RootedPath, Stat};
use std::io;
use std::path::{Path, PathBuf};

pub struct Item {
    /// Empty for the top.
    pub rel: PathBuf,
    pub stat: Stat,
}

/// What went wrong, and where.
#[derive(Debug)]
pub struct Fault {
    pub path: PathBuf,
    pub cause: io::Error,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(to, "{}: {}", self.path.display(), self.cause)
    }
}

impl std::error::Error for Fault {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.cause)
    }
}

pub fn fault(place: &RootedPath) -> impl Fn(io::Error) -> Fault {
    |cause| Fault { path: place.path(), cause }
}

/// A folder comes before what it holds. Sockets, named pipes and devices are left out, and what `skip` names.
pub fn walk(top: &RootedPath, mut skip: impl FnMut(&Path) -> bool) -> Result<Vec<Item>, Fault> {
    let counts = |stat: &Stat| stat.is_dir() || stat.is_file() || stat.is_symlink();
    let found = top.find().map_err(fault(top))?.filter(counts);
    let mut items = Vec::from_iter(found.map(|stat| Item { rel: PathBuf::new(), stat }));
    let mut faults = Vec::new();
    let unreadable = top.walk(|visited| {
        if skip(visited.rel) {
            return Next::Skip;
        }
        match optional(visited.stat()) {
            Ok(Some(stat)) if counts(&stat) => items.push(Item { rel: visited.rel.to_owned(), stat }),
            Ok(_) => {}
            Err(cause) => faults.push(fault(&top.join(visited.rel))(cause)),
        }
        Next::Enter
    });
    faults.extend(unreadable.into_iter().map(|folder| fault(&top.join(folder.rel))(folder.cause)));
    match faults.into_iter().next() {
        Some(first) => Err(first),
        None => Ok(items),
    }
}
