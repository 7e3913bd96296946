//! Lists a file, or a folder with all that it holds.

use crate::sys::optional;
use crate::sys::{RootedPath, Stat, files};
use rustix::fs::OFlags;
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
    let mut waiting = Vec::from_iter(found.filter(Stat::is_dir).map(|_| PathBuf::new()));
    while let Some(within) = waiting.pop() {
        let dir = top.join(&within);
        let Some(open) = optional(dir.open(OFlags::PATH, 0)).map_err(fault(&dir))? else { continue };
        let mut entries = dir.list().map_err(fault(&dir))?;
        // The disk reads them fastest in this order.
        entries.sort_unstable_by_key(|entry| entry.inode);
        for entry in entries {
            let rel = files::join(&within, entry.name.as_ref());
            if skip(&rel) {
                continue;
            }
            let found = optional(Stat::at(&open, &entry.name)).map_err(|cause| fault(&top.join(&rel))(cause))?;
            if let Some(stat) = found.filter(counts) {
                waiting.extend(stat.is_dir().then(|| rel.clone()));
                items.push(Item { rel, stat });
            }
        }
    }
    Ok(items)
}
