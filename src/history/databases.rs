//! A database is several files that make sense only together, so they are kept and set back as one thing.

use super::site::History;
use super::state::{Area, Key};
use super::text::Text;
use crate::sys::sqlite::{self, WAL_INDEX};

/// The index of the first is not recorded, since SQLite builds it again. It goes when these are set back.
const LOGS: [&str; 2] = [sqlite::WAL, sqlite::JOURNAL];
/// A folder with one of these is the database of PostgreSQL, MySQL or MariaDB, MongoDB, or RocksDB or LevelDB.
const FOLDER_MARKS: [&[&str]; 4] = [&["PG_VERSION"], &["ibdata1"], &["WiredTiger"], &["CURRENT", "LOCK"]];

fn with_ending(key: &Key, ending: &str) -> Key {
    Key(key.area(), Text::new([key.1.bytes(), ending.as_bytes()].concat()))
}

fn without_ending(key: &Key, ending: &str) -> Option<Key> {
    let rest = key.1.bytes().strip_suffix(ending.as_bytes())?;
    (key.area() == Area::Worktree && !rest.is_empty() && !rest.ends_with(b"/"))
        .then(|| Key(key.area(), Text::new(rest)))
}

/// The database that a path is the log of, by its name alone.
pub fn database_of_log(key: &Key) -> Option<Key> {
    LOGS.iter().find_map(|ending| without_ending(key, ending))
}

pub fn logs_of(database: &Key) -> [Key; 2] {
    LOGS.map(|ending| with_ending(database, ending))
}

/// The database with its logs.
pub fn parts_of(database: &Key) -> [Key; 3] {
    let [wal, journal] = logs_of(database);
    [database.clone(), wal, journal]
}

pub fn wal_index_of(database: &Key) -> Key {
    with_ending(database, WAL_INDEX)
}

/// Whether it is the `-shm` of a database that has a `-wal`, which SQLite makes first and removes last.
pub fn is_wal_index(history: &History, key: &Key) -> bool {
    without_ending(key, WAL_INDEX)
        .is_some_and(|database| logs_of(&database).iter().any(|log| history.path(log).exists()))
}

pub fn is_sqlite(history: &History, key: &Key) -> bool {
    sqlite::is_database(&history.path(key).read_only())
}

/// Whether a folder is a database. `exists` tells whether a path is there, or was.
pub fn is_database_folder(dir: &Key, exists: impl Fn(&Key) -> bool) -> bool {
    FOLDER_MARKS.iter().any(|marks| marks.iter().all(|mark| exists(&dir.join(mark))))
}

/// The database that a path is now a part of, be that a file or a folder.
pub fn holding(history: &History, key: &Key) -> Option<Key> {
    if key.area() != Area::Worktree {
        return None;
    }
    let file = database_of_log(key).unwrap_or_else(|| key.clone());
    let folders = std::iter::successors(key.parent(), Key::parent);
    let folder = folders.filter(|dir| is_database_folder(dir, |mark| history.path(mark).exists())).last();
    folder.or_else(|| is_sqlite(history, &file).then_some(file))
}
