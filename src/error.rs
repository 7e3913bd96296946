//! The one error that reaches people: what failed, why, and what to do about it.

use serde::{Deserialize, Serialize};
use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::sync::Arc;

pub type Result<T> = std::result::Result<T, Error>;

/// It is shown as its message, followed by that of each cause.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "Sent", into = "Sent")]
pub struct Error {
    message: String,
    cause: Option<Arc<dyn StdError + Send + Sync>>,
    /// The cure.
    pub hint: Option<String>,
    /// treeguard worked, and its answer is no.
    pub refusal: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), cause: None, hint: None, refusal: false }
    }

    pub fn refusal(message: impl Into<String>) -> Self {
        Self::new(message).into_refusal()
    }

    pub fn into_refusal(self) -> Self {
        Self { refusal: true, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn because(self, cause: impl StdError + Send + Sync + 'static) -> Self {
        Self { cause: Some(Arc::new(cause)), ..self }
    }

    /// For an error that is only remarked on: its message, and the cure on a line of its own.
    pub fn with_hint(&self) -> String {
        self.hint.iter().fold(self.to_string(), |message, hint| format!("{message}\n{hint}"))
    }

    /// The nearest cause of that type.
    pub fn caused_by<T: StdError + 'static>(&self) -> Option<&T> {
        std::iter::successors(self.source(), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
    }
}

impl Display for Error {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        to.write_str(&self.message)?;
        if let Some(cause) = &self.cause {
            write!(to, ": {cause}")?;
        }
        Ok(())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// An error on its way between two processes, where its causes can only be text.
#[derive(Serialize, Deserialize)]
struct Sent {
    message: String,
    hint: Option<String>,
    refusal: bool,
}

impl From<Error> for Sent {
    fn from(error: Error) -> Self {
        Self { message: error.to_string(), hint: error.hint, refusal: error.refusal }
    }
}

impl From<Sent> for Error {
    fn from(Sent { message, hint, refusal }: Sent) -> Self {
        Self { message, cause: None, hint, refusal }
    }
}

/// Names the step that a lower error belongs to.
pub trait Context<T> {
    fn context(self, step: impl Display) -> Result<T>;
}

impl<T, E: StdError + Send + Sync + 'static> Context<T> for std::result::Result<T, E> {
    fn context(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error::new(step.to_string()).because(cause))
    }
}

#[test]
fn a_cause_is_shown_and_can_be_asked_for_by_its_type() {
    let error = "x".parse::<u8>().context("cannot count").context("cannot start").unwrap_err();
    assert_eq!(error.to_string(), "cannot start: cannot count: invalid digit found in string");
    assert!(error.caused_by::<std::num::ParseIntError>().is_some() && error.caused_by::<fmt::Error>().is_none());
}
