//! The tools. Each takes its arguments apart and calls what the command of the same name calls.

use super::Server;
use crate::audit::{self, reader::Reader};
use crate::error::{self, Context, Error};
use crate::fleet::create::Creation;
use crate::fleet::create::Creator;
use crate::fleet::diff::Differ;
use crate::fleet::hooks::RunHooks;
use crate::fleet::launch::Launcher;
use crate::fleet::merge::Merger;
use crate::fleet::merge::{Merging, Uncommitted};
use crate::fleet::removal::Removal;
use crate::fleet::removal::Remover;
use crate::fleet::status::Surveyor;
use crate::fleet::sync::{Syncer, Syncing};
use crate::fleet::{Fleet, Worker, tmux};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, Implementation, ServerCapabilities, ServerConfig};
use rmcp::schemars::{self, JsonSchema};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::ffi::OsString;

const INSTRUCTIONS: &str = "Runs coding agents side by side, each as a worker with its own branch and guarded git \
    worktree. Create a worker with a command, poll status until it is no longer running, read its diff, merge it, \
    and remove it. Nothing reaches the main checkout except through merge.";
/// An answer must fit in an agent's context.
const LONGEST_PATCH: usize = 60_000;
const USUAL_EVENTS: usize = 50;
const MOST_EVENTS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Named {
    /// The worker's name.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Create {
    /// The name of the new worker and of its branch.
    name: String,
    /// The branch, tag or commit to start from. The default is the main checkout's commit.
    from: Option<String>,
    /// A program and its arguments to start there, as `start` does.
    #[serde(default)]
    command: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    /// The worker's name.
    name: String,
    /// The program and its arguments, such as ["claude", "-p", "Fix the login form"]. No shell reads them.
    command: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Sync {
    /// The worker's name.
    name: String,
    /// Then push its branch.
    #[serde(default)]
    push: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Merge {
    /// The worker's name.
    name: String,
    /// Make one commit of all its work.
    #[serde(default)]
    squash: bool,
    /// First commit its uncommitted files.
    #[serde(default)]
    commit: bool,
    /// The message of any commit that this makes.
    message: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remove {
    /// The worker's name.
    name: String,
    /// Stop it, and save its work under a ref first.
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Log {
    /// Only this worker's events. It may have been removed.
    worker: Option<String>,
    /// Only the writes that strayed from a worktree, and were redirected or blocked. Routine ones are left out.
    #[serde(default)]
    escapes: bool,
    /// How many of the latest events to return: 50 by default, 1000 at most.
    limit: Option<usize>,
}

#[tool_router]
impl Server {
    /// Make a worker, with its own branch and worktree. With a command, also start that there.
    #[tool(annotations(destructive_hint = false))]
    async fn create(&self, Parameters(order): Parameters<Create>) -> CallToolResult {
        self.change(move |fleet, dir| {
            (!order.command.is_empty()).then(tmux::must_be_installed).transpose()?;
            let creation = Creation { name: &order.name, from: order.from.as_deref(), dir, hooks: RunHooks::Yes };
            let (worker, created) = Creator::new(fleet).create(&creation)?;
            if !order.command.is_empty() {
                start(fleet, &worker, order.command).inspect_err(|_| Creator::new(fleet).take_back(&worker))?;
            }
            Ok(created)
        })
        .await
    }

    /// Start an agent, or any command, as a worker: guarded, in its worktree, in a tmux session. Returns at once.
    #[tool]
    async fn start(&self, Parameters(order): Parameters<Start>) -> CallToolResult {
        self.change(move |fleet, dir| {
            let worker = fleet.find(&order.name, dir)?;
            start(fleet, &worker, order.command).map(|()| json!({"worker": worker.name, "started": true}))
        })
        .await
    }

    /// List the workers: running or not, commits ahead and behind, uncommitted files, escapes, and overlapping changes.
    #[tool(annotations(read_only_hint = true))]
    async fn status(&self) -> CallToolResult {
        self.read(|fleet, _| Ok(json!({"workers": Surveyor::new(fleet).status()?}))).await
    }

    /// Read what a started command's terminal shows, or showed when it ended, and its exit status.
    #[tool(annotations(read_only_hint = true))]
    async fn screen(&self, Parameters(order): Parameters<Named>) -> CallToolResult {
        self.read(move |fleet, dir| Launcher::new(fleet).screen(&fleet.find(&order.name, dir)?)).await
    }

    /// Show all of a worker's work against its base, uncommitted and new files included.
    #[tool(annotations(read_only_hint = true))]
    async fn diff(&self, Parameters(order): Parameters<Named>) -> CallToolResult {
        self.read(move |fleet, dir| {
            let mut diff = Differ::new(fleet).diff(&fleet.find(&order.name, dir)?)?;
            if diff.patch.len() > LONGEST_PATCH {
                fleet.user().warn("the patch is cut short; `files` is whole, and `treeguard diff` prints it all");
                diff.patch.truncate(diff.patch.floor_char_boundary(LONGEST_PATCH));
            }
            Ok(diff)
        })
        .await
    }

    /// Rebase a worker on its base. A conflict changes nothing, and names the files.
    #[tool]
    async fn sync(&self, Parameters(order): Parameters<Sync>) -> CallToolResult {
        self.change(move |fleet, dir| {
            Syncer::new(fleet).sync(&fleet.find(&order.name, dir)?, Syncing { fetch: false, push: order.push })
        })
        .await
    }

    /// Merge a worker into its base. A conflict or a failing pre_merge hook leaves the base exactly as it was.
    #[tool]
    async fn merge(&self, Parameters(order): Parameters<Merge>) -> CallToolResult {
        self.change(move |fleet, dir| {
            let uncommitted = if order.commit { Uncommitted::Commit } else { Uncommitted::Refuse };
            let merging =
                Merging { squash: order.squash, message: order.message.as_deref(), uncommitted, ..Merging::default() };
            Merger::new(fleet).merge(&fleet.find(&order.name, dir)?, &merging)
        })
        .await
    }

    /// Remove a worker. It refuses if the worker is running or holds uncommitted or unmerged work.
    #[tool]
    async fn remove(&self, Parameters(order): Parameters<Remove>) -> CallToolResult {
        let removal = Removal { force: order.force, hooks: RunHooks::Yes };
        self.change(move |fleet, dir| Remover::new(fleet).remove(&fleet.find(&order.name, dir)?, removal)).await
    }

    /// Read the latest events of the write log: who wrote what, and where it landed.
    #[tool(annotations(read_only_hint = true))]
    async fn log(&self, Parameters(order): Parameters<Log>) -> CallToolResult {
        self.read(move |fleet, _| {
            let (limit, mut events, mut total) =
                (order.limit.unwrap_or(USUAL_EVENTS).min(MOST_EVENTS), VecDeque::new(), 0);
            let mut log = if order.escapes { Reader::alarms } else { Reader::all }(&audit::log_dir(fleet.repo()));
            let keep = |event: &audit::Event, line: &str| {
                if order.worker.as_ref().is_none_or(|worker| *worker == event.worker) {
                    total += 1;
                    events.push_back(line.to_owned());
                    events.drain(..events.len().saturating_sub(limit));
                }
                Ok(())
            };
            log.finish(keep).context("cannot read the log")?;
            let events: Vec<Value> = events.iter().filter_map(|line| serde_json::from_str(line).ok()).collect();
            Ok(json!({"events": events, "total": total, "unreadable_lines": log.skipped.damaged + log.skipped.newer}))
        })
        .await
    }
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("treeguard", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }
}

fn start(fleet: &Fleet, worker: &Worker, command: Vec<String>) -> error::Result<()> {
    tmux::must_be_installed()?;
    let command: Vec<OsString> = command.into_iter().map(Into::into).collect();
    if command.is_empty() || !Launcher::new(fleet).can_run(worker, &command)? {
        return Err(Error::new(format!("there is no program {:?}", command.first().cloned().unwrap_or_default()))
            .hint("give the program and each of its arguments as separate strings"));
    }
    Launcher::new(fleet).start_detached(worker, &command, &[])
}
