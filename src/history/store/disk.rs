//! How much room the store's disk has.

use std::path::Path;

/// A disk is nearly full with less than this free, or with less than a fiftieth of a small one. The history then shrinks
/// to that size and no further, so that one runaway write does not cost all of it.
const RESERVE: u64 = 256 << 20;

pub struct Disk {
    pub free: u64,
    pub reserve: u64,
}

impl Disk {
    /// One that does not tell its size counts as having room.
    pub fn of(path: &Path) -> Self {
        match rustix::fs::statvfs(path) {
            Ok(disk) if disk.f_blocks > 0 => Self {
                free: disk.f_bavail.saturating_mul(disk.f_frsize),
                reserve: RESERVE.min(disk.f_blocks.saturating_mul(disk.f_frsize) / 50),
            },
            _ => Self { free: u64::MAX, reserve: 0 },
        }
    }

    /// How many bytes it lacks to be more than nearly full.
    pub fn lacking(&self) -> u64 {
        self.reserve.saturating_sub(self.free)
    }

    pub fn has_room_for(&self, size: u64) -> bool {
        size <= self.free.saturating_sub(self.reserve)
    }
}
