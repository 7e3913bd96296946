//! Whoever gives the orders.

use crate::error::Result;
use crate::policy::settings::Hook;
use std::any::Any;
use std::process::Stdio;

/// A person at a terminal, or an agent over MCP.
pub trait User: Sync {
    fn note(&self, text: &str);
    fn warn(&self, text: &str);
    /// Shows that long work is under way, until the result is dropped.
    fn busy(&self, what: &str) -> Box<dyn Any>;
    /// False if there is nobody to ask.
    fn approves(&self, hook: &Hook) -> bool;
    /// Where the output of hooks and of git's own commands goes.
    fn sink(&self) -> Result<Stdio>;
}
