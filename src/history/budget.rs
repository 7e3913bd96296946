//! How much a history may hold, and for how long. `eviction` keeps it within that.

use crate::policy::Settings;
use jiff::{SignedDuration, Timestamp};

#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub bytes: u64,
    pub days: u32,
}

impl Budget {
    pub fn of(settings: &Settings) -> Self {
        Self { bytes: settings.history_size, days: settings.history_days }
    }

    pub fn is_zero(self) -> bool {
        self.bytes == 0 || self.days == 0
    }

    /// Steps from before this time have expired.
    pub fn horizon(self) -> Timestamp {
        Timestamp::now().checked_sub(SignedDuration::from_hours(24 * i64::from(self.days))).unwrap_or(Timestamp::MIN)
    }
}
