//! Collects what a call would have shown at a terminal, to go with its answer.

use crate::error::{Context, Result};
use crate::fleet::User;
use crate::policy::settings::Hook;
use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use rustix::fs::MemfdFlags;
use serde::Serialize;
use serde_json::{Value, json};
use std::any::Any;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::process::Stdio;

/// The end of a hook's output says why it failed.
const LONGEST_OUTPUT: u64 = 8 << 10;

#[derive(Default)]
pub struct Transcript(Mutex<Option<File>>);

impl Transcript {
    /// `result` must be an object. It gains `output`, if there was any.
    pub fn answer<T: Serialize>(&self, result: Result<T>) -> CallToolResult {
        let result = result.and_then(|value| serde_json::to_value(value).context("cannot write JSON"));
        let with_output = |mut value: Value| {
            for cut in super::bound::cut_to_fit(&mut value) {
                self.warn(&cut);
            }
            if let (Some(object), Some(output)) = (value.as_object_mut(), self.tail()) {
                object.insert("output".into(), output.into());
            }
            value
        };
        match result {
            Ok(value) => CallToolResult::structured(with_output(value)),
            Err(error) => CallToolResult::structured_error(with_output(
                json!({"error": error.to_string(), "hint": error.hint, "refused": error.refusal}),
            )),
        }
    }

    fn tail(&self) -> Option<String> {
        let file = self.0.lock().take()?;
        let size = file.metadata().ok()?.len();
        let mut text = vec![0; size.min(LONGEST_OUTPUT) as usize];
        file.read_exact_at(&mut text, size.saturating_sub(LONGEST_OUTPUT)).ok()?;
        (!text.is_empty()).then(|| String::from_utf8_lossy(&text).into_owned())
    }

    fn file(&self) -> io::Result<File> {
        let mut slot = self.0.lock();
        match &*slot {
            Some(file) => file.try_clone(),
            None => slot.insert(rustix::fs::memfd_create("output", MemfdFlags::CLOEXEC)?.into()).try_clone(),
        }
    }
}

impl User for Transcript {
    fn note(&self, text: &str) {
        let _ = self.file().and_then(|mut file| writeln!(file, "{text}"));
    }

    fn warn(&self, text: &str) {
        self.note(&format!("warning: {text}"));
    }

    fn busy(&self, _: &str) -> Box<dyn Any> {
        Box::new(())
    }

    /// Only the user approves a hook, never an agent.
    fn approves(&self, _: &Hook) -> bool {
        false
    }

    fn sink(&self) -> Result<Stdio> {
        self.file().map(Stdio::from).context("cannot collect a command's output")
    }
}
