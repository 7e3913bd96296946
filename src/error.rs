//! The one error that reaches people: what failed, why, and what to do about it.

use serde::{Deserialize, Serialize};
use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error, Serialize, Deserialize)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    /// The cure.
    pub hint: Option<String>,
    /// treeguard worked, and its answer is no.
    pub refusal: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None, refusal: false }
    }

    pub fn refusal(message: impl Into<String>) -> Self {
        Self { refusal: true, ..Self::new(message) }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// Names the step that a lower error belongs to.
pub trait Context<T> {
    fn context(self, step: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn context(self, step: impl Display) -> Result<T> {
        self.map_err(|cause| Error::new(format!("{step}: {cause}")))
    }
}
