//! A step of treeguard's own, which changes paths and refs past the guard.

use super::keep::ContentLoss;
use super::recorder::{Recorder, Recording};
use super::seal::seal;
use crate::history::site::History;
use crate::history::state::Key;
use crate::history::step::{Kind, Step};
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

pub struct OwnStep {
    history: Arc<History>,
    recorder: Recorder,
    pub number: u64,
}

impl OwnStep {
    pub fn begin(history: &Arc<History>, kind: Kind, command: String) -> io::Result<Self> {
        let mut recorder = Recorder::new(history.clone())?;
        let number = recorder.begin(Step::new(kind, command))?;
        Ok(Self { history: history.clone(), recorder, number })
    }

    pub fn recording(&mut self) -> Recording<'_> {
        self.recorder.step(self.number).expect("only `finish` ends the step")
    }

    /// Stores what these paths hold, and notes the folders above them. Fails if any of it cannot be stored.
    pub fn keep(&mut self, keys: impl IntoIterator<Item = Key>, loss: ContentLoss) -> io::Result<()> {
        let with_folders = keys.into_iter().flat_map(|key| std::iter::successors(Some(key), Key::parent));
        for key in BTreeSet::from_iter(with_folders) {
            let mut recording = self.recording();
            recording.before(&key, None, if key.is_index() { ContentLoss::Unlink } else { loss });
            if !recording.has_stored(&key) {
                return Err(io::Error::other(format!("cannot keep what {} holds", key.shown().display())));
            }
        }
        Ok(())
    }

    /// What has become of each path is read from the disk. Returns the step, unless it has changed nothing.
    pub fn finish(mut self) -> io::Result<Option<Step>> {
        let Some(ended) = self.recorder.end(self.number) else { return Ok(None) };
        seal(&self.history, ended)
    }

    /// Makes one step of `work`, which changes these paths and refs. It is not done unless what they hold can be kept.
    pub fn around<T>(
        history: &Arc<History>, kind: Kind, command: String, keys: impl IntoIterator<Item = Key>,
        work: impl FnOnce() -> T,
    ) -> io::Result<T> {
        let mut step = Self::begin(history, kind, command)?;
        let keys = Vec::from_iter(keys);
        let done = step.keep(keys.iter().cloned(), ContentLoss::Overwrite).map(|()| work());
        for key in &keys {
            step.recording().after(key, None);
        }
        if let Err(error) = step.finish().and_then(|_| history.budget.enforce(&history.store)) {
            tracing::warn!("cannot add this step to the history: {error}");
        }
        done
    }
}
