//! Runs a format on a thread of its own, so that laying rows out takes no time from reading the log.

use super::Format;
use crate::audit::Event;
use crate::audit::checkouts::Checkouts;
use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;
use std::borrow::Cow;
use std::io;
use std::sync::Arc;

const BATCH: usize = 512;

pub struct Pipeline {
    batch: Batch,
    /// As they were at the first event since the last flush.
    checkouts: Option<Arc<Checkouts>>,
    batches: Sender<Batch>,
    /// The result of each flush, and any failure.
    results: Receiver<io::Result<()>>,
}

#[derive(Default)]
struct Batch {
    /// Each with whether it is selected. Its texts are empty, and lie in `text` with these lengths.
    events: Vec<(Event<'static>, bool, [usize; 6])>,
    text: String,
    checkouts: Option<Arc<Checkouts>>,
    flush: Option<Timestamp>,
}

impl Batch {
    fn add(&mut self, event: &Event, selected: bool) {
        let to = event.to.as_deref();
        let target = event.target.as_deref();
        let texts = [&*event.worker, &event.process, &event.path, &event.rule, to.unwrap_or(""), target.unwrap_or("")];
        self.text.extend(texts);
        let empty = Cow::default;
        let bare = Event {
            worker: empty(),
            process: empty(),
            path: empty(),
            rule: empty(),
            to: to.map(|_| empty()),
            target: target.map(|_| empty()),
            path_hex: event.path_hex.clone(),
            to_hex: event.to_hex.clone(),
            target_hex: event.target_hex.clone(),
            push: event.push.clone(),
            ..*event
        };
        self.events.push((bare, selected, texts.map(str::len)));
    }

    fn play(self, format: &mut impl Format) -> io::Result<()> {
        let mut rest = &*self.text;
        for ((bare, selected, lengths), checkouts) in self.events.into_iter().zip(self.checkouts.iter().cycle()) {
            let [worker, process, path, rule, to, target] = lengths.map(|length| {
                let text;
                (text, rest) = rest.split_at(length);
                Cow::from(text)
            });
            let to = bare.to.and(Some(to));
            let target = bare.target.and(Some(target));
            format.event(&Event { worker, process, path, rule, to, target, ..bare }, "", selected, checkouts)?;
        }
        self.flush.map_or(Ok(()), |cutoff| format.flush(cutoff))
    }
}

impl Pipeline {
    /// The format is not given the events' lines.
    pub fn to(mut format: impl Format + Send + 'static) -> io::Result<Self> {
        let (batches, waiting) = crossbeam_channel::bounded(4);
        let (report, results) = crossbeam_channel::unbounded();
        std::thread::Builder::new().spawn(move || {
            for batch in waiting {
                let Batch { flush, .. } = batch;
                let played = batch.play(&mut format);
                if flush.is_some() || played.is_err() {
                    let _ = report.send(played);
                }
            }
        })?;
        Ok(Self { batch: Batch::default(), checkouts: None, batches, results })
    }

    fn send(&mut self, flush: Option<Timestamp>) -> io::Result<()> {
        let room = Batch {
            events: Vec::with_capacity(self.batch.events.len()),
            text: String::with_capacity(self.batch.text.capacity()),
            ..Batch::default()
        };
        let batch = Batch { checkouts: self.checkouts.clone(), flush, ..std::mem::replace(&mut self.batch, room) };
        self.batches.send(batch).map_err(|_| io::ErrorKind::Other.into())
    }
}

impl Format for Pipeline {
    fn event(&mut self, event: &Event, _: &str, selected: bool, checkouts: &Checkouts) -> io::Result<()> {
        self.checkouts.get_or_insert_with(|| Arc::new(checkouts.clone()));
        self.batch.add(event, selected);
        if self.batch.events.len() < BATCH {
            return Ok(());
        }
        self.send(None)?;
        self.results.try_recv().unwrap_or(Ok(()))
    }

    fn flush(&mut self, cutoff: Timestamp) -> io::Result<()> {
        self.send(Some(cutoff))?;
        self.checkouts = None;
        self.results.recv().map_err(io::Error::other)?
    }
}

#[test]
fn each_event_arrives_whole_and_in_order_before_a_flush_returns() {
    use crate::audit::Op;
    use crate::policy::Decision;
    use crate::sys::files;

    struct Collector(Sender<(String, bool)>);
    impl Format for Collector {
        fn event(&mut self, event: &Event, _: &str, selected: bool, _: &Checkouts) -> io::Result<()> {
            self.0.send((format!("{event:?}"), selected)).map_err(io::Error::other)
        }

        fn flush(&mut self, _: Timestamp) -> io::Result<()> {
            Ok(())
        }
    }

    let (sender, seen) = crossbeam_channel::unbounded();
    let checkouts = Checkouts::new(None, []);
    let mut pipeline = Pipeline::to(Collector(sender)).unwrap();
    let mut expected = Vec::new();
    let paths = [None, Some(files::path(b"")), Some(files::path("/é".as_bytes())), Some(files::path(b"/\xff"))];
    for number in 0..2 * BATCH + 7 {
        let event = Event::new("w", Op::Rename, Decision::Redirected, "rule", paths[1 + number % 3].unwrap());
        let event = Event { pid: number as u32, ..event.with_to(paths[number % 4]).with_target(paths[number / 4 % 4]) };
        pipeline.event(&event, "", number % 5 == 0, &checkouts).unwrap();
        expected.push((format!("{event:?}"), number % 5 == 0));
    }
    pipeline.flush(Timestamp::MAX).unwrap();
    assert_eq!(Vec::from_iter(seen.try_iter()), expected);
}
