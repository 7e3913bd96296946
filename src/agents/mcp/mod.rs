//! The MCP server: a worker's life as tools, for an agent that orchestrates others.

mod bound;
mod tools;
mod transcript;

use crate::error::{Context, Error, Result};
use crate::fleet::Fleet;
use crate::interrupt;
use crate::repo::Repo;
use rmcp::ServiceExt;
use rmcp::model::CallToolResult;
use rmcp::service::ServerInitializeError;
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::RwLock;
use transcript::Transcript;

type Request = rmcp::service::RequestContext<rmcp::RoleServer>;

#[derive(Clone)]
pub struct Server {
    repo: Repo,
    /// Where relative paths and revisions are read.
    dir: PathBuf,
    /// A worker started it, from inside its guard.
    only_reads: bool,
    /// Each call holds it for reading, so that the server can wait for them all before it ends.
    calls: Arc<RwLock<()>>,
}

/// Serves until the client goes or a signal comes. A call under way stops only where it leaves all whole.
pub fn serve(server: Server) -> Result<()> {
    interrupt::defer()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let calls = server.calls.clone();
    let session = async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(running) => running.waiting().await.map(drop).context("the MCP server failed"),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(cause) => {
                Err(Error::new(format!("no MCP session began: {cause}")).hint("let an MCP client start this command"))
            }
        }
    };
    let signalled = async {
        while interrupt::received().is_none() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    };
    let result = runtime.block_on(async {
        let result = tokio::select! {
            result = session => result,
            () = signalled => Ok(()),
        };
        std::mem::forget(calls.write().await);
        result
    });
    // The thread that reads standard input cannot be woken.
    runtime.shutdown_background();
    result
}

impl Server {
    pub fn new(repo: Repo, dir: PathBuf, only_reads: bool) -> Self {
        Self { repo, dir, only_reads, calls: Arc::default() }
    }

    async fn read<T: Serialize>(
        &self, request: Request, work: impl FnOnce(&Fleet, &Path) -> Result<T> + Send + 'static,
    ) -> CallToolResult {
        let call = self.calls.clone().read_owned().await;
        let repo = self.repo.clone();
        let dir = self.dir.clone();
        let answer = tokio::task::spawn_blocking(move || {
            let _call = call;
            let transcript = Transcript::default();
            // The server may have been started in a worktree that has since been removed.
            let dir = if dir.is_dir() { dir } else { repo.home().to_owned() };
            let work = || interrupt::check().and_then(|()| work(&Fleet::new(repo, &transcript), &dir));
            let result = interrupt::unless_cancelled(move || request.ct.is_cancelled(), work);
            transcript.answer(result)
        });
        answer
            .await
            .unwrap_or_else(|cause| Transcript::default().answer(Err::<(), _>(cause).context("the call failed")))
    }

    async fn change<T: Serialize>(
        &self, request: Request, work: impl FnOnce(&Fleet, &Path) -> Result<T> + Send + 'static,
    ) -> CallToolResult {
        if self.only_reads {
            let refusal = Error::refusal("a worker cannot do this from inside its guard");
            return Transcript::default()
                .answer::<()>(Err(refusal.hint("commit your work, and leave the rest to whoever started you")));
        }
        self.read(request, |fleet, dir| {
            fleet.recover();
            work(fleet, dir)
        })
        .await
    }
}
