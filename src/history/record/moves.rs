//! Records a rename. That of a folder is one change, however much it holds, unless it leads into or out of a place whose
//! changes are not recorded.

use super::keep::ContentLoss;
use super::recorder::Recording;
use crate::history::state::{Area, Key, PathState};
use crate::history::step::Change;

/// No path of a worktree lies beneath its `.git`. An exchange is three moves by way of this one.
const WAY_STATION: &str = ".git/exchange";

impl Recording<'_> {
    /// What a rename to `to` does to the content of a file. `to` is `None` if it is not on record.
    pub fn loss_by_moving(&mut self, to: Option<&Key>) -> ContentLoss {
        let history = self.history;
        let stays_on_record = to.is_some_and(|to| self.skipped().folder_above(history, to).is_none());
        if stays_on_record { ContentLoss::None } else { ContentLoss::Overwrite }
    }

    /// Called before a folder moves to a place that the history cannot read.
    pub fn before_leaving(&mut self, from: &Key) {
        self.record_as_removed(from, from);
    }

    /// Called once a folder has moved, and before `after` is called for its ends. An end that is not on record is `None`.
    pub fn folder_moved(&mut self, from: Option<&Key>, to: &Key) {
        let history = self.history;
        let is_new = from
            .and_then(|from| self.entries.open_at(from))
            .is_some_and(|(_, it)| it.change.before == PathState::Absent);
        let mut is_generated =
            |key: &Key| key.area() == Area::Worktree && self.skipped().folder_at(history, key.path()).is_some();
        let was_generated = from.is_some_and(&mut is_generated);
        self.skipped().look_again();
        let is_generated = to.area() == Area::Worktree && self.skipped().folder_at(history, to.path()).is_some();
        match from {
            Some(from) if is_generated && (is_new || !was_generated) => {
                self.record_as_removed(from, to);
                self.pass_over(to.path());
            }
            Some(from) => self.record_move(from, to),
            None if is_generated => self.pass_over(to.path()),
            None => self.record_as_added(to),
        }
    }

    pub fn folders_exchanged(&mut self, one: &Key, other: &Key) {
        let station = Key::new(Area::Worktree, WAY_STATION.as_ref());
        for (from, to) in [(one, &station), (other, one), (&station, other)] {
            self.record_move(from, to);
        }
    }

    fn record_move(&mut self, from: &Key, to: &Key) {
        for id in [from, to].into_iter().flat_map(|folder| self.entries.open_beneath(folder)).collect::<Vec<_>>() {
            self.end(id);
        }
        self.add_whole(Change::folder_move(from, to, 0));
    }

    /// Records all that lay in `from` as removed, and stores it from where it lies `at` present.
    fn record_as_removed(&mut self, from: &Key, at: &Key) {
        self.history.walk(at, |found, state| {
            let key = from.join(found.within(at).unwrap_or(found.path()));
            if !self.records(&key) {
                return false;
            }
            self.enter(&key, &state);
            if let Some(file) = state.file() {
                self.store(&key, found, file.stamp, ContentLoss::Overwrite);
            }
            self.after(&key, Some(PathState::Absent));
            true
        });
    }

    fn record_as_added(&mut self, to: &Key) {
        self.history.walk(to, |key, state| {
            let is_recorded = self.records(key);
            if is_recorded {
                self.note_change(key, PathState::Absent, state);
            }
            is_recorded
        });
    }
}
