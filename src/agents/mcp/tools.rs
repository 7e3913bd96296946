//! The tools. Each takes its arguments apart and calls what the command of the same name calls.

use super::{Request, Server};
use crate::audit::{self, moment, reader::Reader};
use crate::error::{self, Context, Error};
use crate::fleet::create;
use crate::fleet::create::CreateOptions;
use crate::fleet::diff::Differ;
use crate::fleet::history::{self, HistoryReader, UndoOptions};
use crate::fleet::hooks::RunHooks;
use crate::fleet::launch;
use crate::fleet::merge;
use crate::fleet::merge::{MergeOptions, Uncommitted};
use crate::fleet::removal::Removal;
use crate::fleet::removal::remove;
use crate::fleet::status;
use crate::fleet::sync::{SyncOptions, Syncer};
use crate::fleet::{Fleet, Worker, tmux};
use crate::guard::caller;
use crate::history::query::Selection;
use crate::repo::Place;
use crate::sys::files;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, Implementation, ServerCapabilities, ServerConfig};
use rmcp::schemars::{self, JsonSchema};
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const INSTRUCTIONS: &str = "Runs coding agents side by side, each as a worker with its own branch and guarded git \
    worktree. Create a worker with a command, poll status until it is no longer running, read its diff, merge it, \
    and remove it. Nothing reaches the main checkout except through merge.";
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct History {
    /// The worker's name. In a worktree, the default is its own worker.
    name: Option<String>,
    /// Only the steps from this time on, such as "10m" or "2026-01-16T15:52:30Z".
    since: Option<String>,
    /// Only the steps that changed these files or folders, relative to the worktree.
    #[serde(default)]
    paths: Vec<PathBuf>,
    /// How many of the latest steps to return: 50 by default, 1000 at most.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Undo {
    /// The worker's name. In a worktree, the default is its own worker.
    name: Option<String>,
    /// The number of the step to take back. The default is the last command that changed anything.
    step: Option<u64>,
    /// Take back this step and all later ones.
    before: Option<u64>,
    /// Take back every step from this time on, such as "10m".
    since: Option<String>,
    /// Take back the work on the person's last prompt.
    #[serde(default)]
    turn: bool,
    /// Take back only these files or folders, relative to the worktree.
    #[serde(default)]
    paths: Vec<PathBuf>,
    /// Only tell what it would do.
    #[serde(default)]
    dry_run: bool,
    /// Replace later changes too. They may be the person's, so ask first.
    #[serde(default)]
    force: bool,
}

#[tool_router]
impl Server {
    /// Make a worker, with its own branch and worktree. With a command, also start that there.
    #[tool]
    async fn create(&self, request: Request, Parameters(order): Parameters<Create>) -> CallToolResult {
        self.change(request, move |fleet, dir| {
            (!order.command.is_empty()).then(tmux::must_be_installed).transpose()?;
            let creation = CreateOptions {
                name: &order.name,
                from: order.from.as_deref(),
                dir,
                hooks: RunHooks::Yes,
                carry: None,
            };
            let (worker, created) = create::create(fleet, &creation)?;
            if !order.command.is_empty() {
                start(fleet, &worker, order.command).inspect_err(|_| create::take_back(fleet, &worker))?;
            }
            Ok(created)
        })
        .await
    }

    /// Start an agent, or any command, as a worker: guarded, in its worktree, in a tmux session. Returns at once.
    #[tool]
    async fn start(&self, request: Request, Parameters(order): Parameters<Start>) -> CallToolResult {
        self.change(request, move |fleet, dir| {
            let worker = fleet.find(&order.name, dir)?;
            start(fleet, &worker, order.command).map(|()| json!({"worker": worker.name, "started": true}))
        })
        .await
    }

    /// List the workers: running or not, commits ahead and behind, uncommitted files, escapes, and overlapping changes.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn status(&self, request: Request) -> CallToolResult {
        self.read(request, |fleet, _| Ok(json!({"workers": status::status(fleet)?}))).await
    }

    /// Read what a started command's terminal shows, or showed when it ended, and its exit status.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn screen(&self, request: Request, Parameters(order): Parameters<Named>) -> CallToolResult {
        self.read(request, move |fleet, dir| launch::screen(&fleet.find(&order.name, dir)?)).await
    }

    /// Show all of a worker's work against its base, uncommitted and new files included.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn diff(&self, request: Request, Parameters(order): Parameters<Named>) -> CallToolResult {
        self.read(request, move |fleet, dir| Differ::new(fleet).diff(&fleet.find(&order.name, dir)?)).await
    }

    /// List a worker's steps: each command, with the files that it added, changed and removed.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn history(&self, request: Request, Parameters(order): Parameters<History>) -> CallToolResult {
        self.read(request, move |fleet, dir| {
            let (worker, paths) = worker_and_paths(fleet, dir, order.name, &order.paths)?;
            let reader = HistoryReader::open(fleet, &worker)?;
            let since = time(order.since)?;
            let steps = reader.steps_since(since)?;
            let mut rows = Vec::from_iter(reader.rows(&steps, since, &paths).into_iter().map(|(_, row)| row));
            let total = rows.len();
            rows.drain(..total.saturating_sub(order.limit.unwrap_or(USUAL_EVENTS).min(MOST_EVENTS)));
            Ok(json!({"steps": rows, "total": total}))
        })
        .await
    }

    /// Take back a step: its files, ignored ones too, the index, HEAD, branches and the stash. An undo can be undone.
    /// For a worker that was removed, it brings that back.
    #[tool(annotations(open_world_hint = false))]
    async fn undo(&self, request: Request, Parameters(order): Parameters<Undo>) -> CallToolResult {
        self.read(request, move |fleet, dir| {
            let (worker, paths) = worker_and_paths(fleet, dir, order.name, &order.paths)?;
            caller::must_be_asked_by(&worker.worktree)?;
            let selection = Selection::by(order.step, order.before, time(order.since)?, order.turn)?;
            let undoing = UndoOptions { selection, paths, dry_run: order.dry_run, force: order.force, caller: None };
            history::undo(fleet, &worker, &undoing)
        })
        .await
    }

    /// Rebase a worker on its base. A conflict changes nothing, and names the files.
    #[tool]
    async fn sync(&self, request: Request, Parameters(order): Parameters<Sync>) -> CallToolResult {
        self.change(request, move |fleet, dir| {
            Syncer::new(fleet).sync(&fleet.find(&order.name, dir)?, SyncOptions { fetch: false, push: order.push })
        })
        .await
    }

    /// Merge a worker into its base. A conflict or a failing pre_merge hook leaves the base exactly as it was.
    #[tool]
    async fn merge(&self, request: Request, Parameters(order): Parameters<Merge>) -> CallToolResult {
        self.change(request, move |fleet, dir| {
            let uncommitted = if order.commit { Uncommitted::Commit } else { Uncommitted::Refuse };
            let merging = MergeOptions {
                squash: order.squash,
                message: order.message.as_deref(),
                uncommitted,
                ..MergeOptions::default()
            };
            merge::merge(fleet, &fleet.find(&order.name, dir)?, &merging)
        })
        .await
    }

    /// Remove a worker. It refuses if the worker is running or holds uncommitted or unmerged work.
    #[tool]
    async fn remove(&self, request: Request, Parameters(order): Parameters<Remove>) -> CallToolResult {
        let removal = Removal { force: order.force, hooks: RunHooks::Yes };
        self.change(request, move |fleet, dir| remove::remove(fleet, &fleet.find(&order.name, dir)?, removal)).await
    }

    /// Read the latest events of the write log: who wrote what, and where it landed.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn log(&self, request: Request, Parameters(order): Parameters<Log>) -> CallToolResult {
        self.read(request, move |fleet, _| {
            let limit = order.limit.unwrap_or(USUAL_EVENTS).min(MOST_EVENTS);
            let mut events = VecDeque::new();
            let mut total = 0;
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
    if command.is_empty() || !launch::can_run(fleet, worker, &command)? {
        return Err(Error::new(format!("there is no program {:?}", command.first().cloned().unwrap_or_default()))
            .hint("give the program and each of its arguments as separate strings"));
    }
    launch::start_detached(fleet, worker, &command, &[])
}

fn worker_and_paths(
    fleet: &Fleet, dir: &Path, name: Option<String>, paths: &[PathBuf],
) -> error::Result<(Worker, Vec<PathBuf>)> {
    let here = if caller::is_a_worker() { Path::new(".") } else { dir };
    let worker = fleet.named_or_here(name.as_deref(), Place::of(here)?, dir)?;
    let within = |path| fleet.path_in(&worker, &files::normalize(&worker.worktree.path.join(path)));
    paths.iter().map(within).collect::<error::Result<_>>().map(|paths| (worker, paths))
}

fn time(typed: Option<String>) -> error::Result<Option<jiff::Timestamp>> {
    typed
        .map(|text| moment::parse(&text).map_err(|expected| Error::new(format!("{text:?} is no time: {expected}"))))
        .transpose()
}
