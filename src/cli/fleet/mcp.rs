use crate::agents::mcp::{self, Server};
use crate::cli::Context;
use crate::error::Result;
use crate::fleet::Fleet;

/// Serve the workers' commands over MCP, for an agent that directs others
///
/// Inside a worker's guard, it only looks, and undoes that worker's steps.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  claude mcp add treeguard -- treeguard mcp")]
pub struct Mcp {}

impl Mcp {
    pub fn run(self, fleet: &Fleet, context: &Context) -> Result<u8> {
        mcp::serve(Server::new(fleet.repo().clone(), context.dir.clone(), context.asked_by.is_some()))?;
        Ok(0)
    }
}
