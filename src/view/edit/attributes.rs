//! A change of a file's size, owner, mode or times.

use crate::audit::Op;
use crate::policy::WriteKind;
use crate::sys::files;
use rustix::fs::{self, AtFlags, Gid, Mode, Timespec, Timestamps, UTIME_OMIT, Uid};
use std::fs::File;
use std::io;

#[derive(Debug, Default, Clone)]
pub struct Attributes {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<Timespec>,
    pub mtime: Option<Timespec>,
}

impl Attributes {
    /// How it is logged and judged: by the gravest of its parts. `None` if it changes nothing.
    pub fn change(&self) -> Option<(Op, WriteKind)> {
        let cases = [
            (self.size.is_some(), (Op::Write, WriteKind::Edit)),
            (self.uid.or(self.gid).is_some(), (Op::Chown, WriteKind::Edit)),
            (self.mode.is_some(), (Op::Chmod, WriteKind::Chmod)),
            (self.atime.or(self.mtime).is_some(), (Op::Utime, WriteKind::Touch)),
        ];
        cases.into_iter().find_map(|(applies, change)| applies.then_some(change))
    }

    /// `file` may have been opened with `O_PATH`.
    pub fn apply(&self, file: &File) -> io::Result<()> {
        if self.uid.or(self.gid).is_some() {
            fs::chownat(
                file,
                "",
                self.uid.map(Uid::from_raw_unchecked),
                self.gid.map(Gid::from_raw_unchecked),
                AtFlags::EMPTY_PATH,
            )?;
        }
        if let Some(mode) = self.mode {
            fs::chmod(files::fd_path(file), Mode::from_raw_mode(mode))?;
        }
        if let Some(size) = self.size {
            file.set_len(size).or_else(|_| File::options().write(true).open(files::fd_path(file))?.set_len(size))?;
        }
        if self.atime.or(self.mtime).is_some() {
            let keep = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
            let times =
                Timestamps { last_access: self.atime.unwrap_or(keep), last_modification: self.mtime.unwrap_or(keep) };
            fs::utimensat(file, "", &times, AtFlags::EMPTY_PATH)?;
        }
        Ok(())
    }
}
