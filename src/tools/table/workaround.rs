//! The few things that a row can do for its tool.

use crate::sys::{files, namespace};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(super) enum Workaround {
    Set(&'static str, OsString),
    Unset(&'static str),
    /// Sets the variable to this path within the guard's own folder, which exists only inside.
    SetInside(&'static str, &'static str),
    Write(PathBuf, Vec<u8>),
    /// The guard gets an empty folder of its own at this path.
    Own(PathBuf),
    /// As `Own`, and nothing can be written there.
    Hide(PathBuf),
    /// The worker's changes to this folder are its own.
    Private(PathBuf),
    Warn(&'static str),
}

/// Each with the name of its row.
pub struct Workarounds(pub(super) Vec<(&'static str, Workaround)>);

impl Workarounds {
    pub fn private_folders(&self) -> impl Iterator<Item = OsString> {
        self.0.iter().filter_map(
            |(_, workaround)| if let Workaround::Private(folder) = workaround { Some(folder.into()) } else { None },
        )
    }

    /// Call it once this process is inside. Returns a warning for each service that may still cross the guard.
    pub fn apply(self, own_folder: &Path, command: &mut Command) -> Vec<String> {
        let mut warnings = Vec::new();
        for (tool, workaround) in self.0 {
            let mut attempt = |path: &Path, done: io::Result<()>| {
                let warning =
                    |error| format!("cannot prepare {}: {error}; so {tool} may cross the guard", path.display());
                warnings.extend(done.err().map(warning));
            };
            match workaround {
                Workaround::Set(name, value) => _ = command.env(name, value),
                Workaround::Unset(name) => _ = command.env_remove(name),
                Workaround::SetInside(name, rel) => _ = command.env(name, files::join(own_folder, rel.as_ref())),
                Workaround::Write(file, text) => attempt(&file, write(&file, &text)),
                Workaround::Own(folder) => attempt(&folder, cover(own_folder, &folder, namespace::cover)),
                Workaround::Hide(folder) => attempt(&folder, cover(own_folder, &folder, namespace::hide)),
                Workaround::Private(_) => {}
                Workaround::Warn(text) => warnings.push(text.into()),
            }
        }
        warnings
    }
}

fn make_dirs(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn write(file: &Path, text: &[u8]) -> io::Result<()> {
    if fs::read(file).is_ok_and(|found| found == text) {
        return Ok(());
    }
    make_dirs(file.parent().unwrap_or(file)).and_then(|()| files::replace(file, text, 0o600))
}

fn cover(own_folder: &Path, folder: &Path, mount: fn(&Path) -> io::Result<()>) -> io::Result<()> {
    // Two commands that start together must end up with one folder.
    let lock = File::open(own_folder)?;
    lock.lock()?;
    // The tool could not make it either.
    make_dirs(folder).map_or(Ok(()), |()| mount(folder))
}
