//! The worktrees in which Claude Code works without having been started in their guard: its own, and those that it enters.
//!
//! With `--worktree` or an isolated subagent, one process that started in the main checkout serves many worktrees, so
//! it cannot be put inside a guard. Each of its shell commands is, and a hook holds its file tools to the same rules.

use super::{BEFORE_TOOL, Claude, FILE_TOOLS, PREFIX, SANDBOX_CURE, SHELL_TOOLS, USERS_PREFIX, is_our_prefix};
use crate::agents::Profile;
use crate::agents::hook_input::Input;
use crate::agents::notice;
use crate::audit::{self, Event, Op};
use crate::error::{Context, Error, Result};
use crate::fleet::Worker;
use crate::guard;
use crate::guard::caller::variable;
use crate::policy::{Decision, Options, Settings};
use crate::repo::{Place, Repo, Worktree};
use crate::sys::files;
use crate::view::Inspector;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};

/// In Claude Code's own refusal of a file tool, which comes before any hook.
const OWN_REFUSAL: &str = "is isolated in the worktree";

/// A session's dealings with a linked worktree.
pub struct OwnWorktree {
    pub repo: Repo,
    pub worktree: Worktree,
    session: String,
}

/// A session of the main checkout may `cd` into a worktree to look at it, and does not become its worker by that.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Worker,
    Visitor,
}

impl OwnWorktree {
    fn at(dir: &Path, session: &str) -> Result<Option<Self>> {
        // A repository that merely lies within such a worktree is part of it.
        for folder in dir.ancestors().filter(|folder| in_worktrees_folder(folder) && folder.join(".git").exists()) {
            if let Some(Place { repo, worktree: Some(worktree) }) = Place::find(folder)?
                && in_worktrees_folder(&worktree.path)
            {
                return Ok(Some(Self { repo, worktree, session: session.to_owned() }));
            }
        }
        // Outside Claude Code's own folder, a damaged repository is none of treeguard's business.
        let Ok(Some(Place { repo, worktree: Some(worktree) })) = Place::find(dir) else { return Ok(None) };
        Ok(Some(Self { repo, worktree, session: session.to_owned() }))
    }

    /// The worktree whose worker a shell command in `dir` is.
    pub fn of_command(dir: &Path) -> Result<Option<Self>> {
        let session = std::env::var("CLAUDE_CODE_SESSION_ID").unwrap_or_default();
        Ok(Self::at(dir, &session)?.filter(|own| !own.is_visited()))
    }

    pub fn is_in_sandbox() -> bool {
        variable("SANDBOX_RUNTIME").is_some() && !Path::new("/dev/fuse").exists()
    }

    /// No guard can start in Claude Code's sandbox. That will do only where the sandbox itself closes main.
    pub fn is_held_by_sandbox(&self) -> Result<bool> {
        if !Self::is_in_sandbox() {
            return Ok(false);
        }
        if self.repo.main.as_ref().is_some_and(|main| rustix::fs::access(main, rustix::fs::Access::WRITE_OK).is_ok()) {
            return Err(Error::new("Claude Code's sandbox leaves the main checkout open here, and allows no guard")
                .hint(SANDBOX_CURE));
        }
        Ok(true)
    }

    /// It is not among the records, since Claude Code's sandbox would object to the new symlink to those.
    fn role_file(&self) -> PathBuf {
        self.worktree.admin.join(format!("treeguard-claude-{}", files::hashed_name(&self.session)))
    }

    fn role(&self) -> Option<Role> {
        fs::read(self.role_file()).ok().map(|role| if role == b"visitor" { Role::Visitor } else { Role::Worker })
    }

    fn set_role(&self, role: Role) -> Result<()> {
        self.worktree.must_be_own()?;
        files::replace(&self.role_file(), if role == Role::Visitor { b"visitor" } else { b"worker" }, 0o600)
            .context("cannot write in the git folder")
    }

    /// A subagent's commands look just like its parent's, so while one holds the worktree all are the worker's.
    fn is_visited(&self) -> bool {
        if !in_worktrees_folder(&self.worktree.path) {
            return self.role() != Some(Role::Worker);
        }
        let lock = fs::read(self.worktree.admin.join("locked")).unwrap_or_default();
        self.role() == Some(Role::Visitor) && !lock.starts_with(b"claude agent")
    }

    /// A session is a visitor only if it is seen to arrive by a shell command.
    fn note_role(&self, input: &Input, calls: &[Value]) -> Result<()> {
        let role = self.role();
        let started_here = was_started_in(&self.worktree);
        let has_entered = calls.iter().any(|call| call["tool_name"] == "EnterWorktree");
        if !in_worktrees_folder(&self.worktree.path) {
            // A worktree of the person's own is no worker's merely because a session starts there.
            let is_its_worker = has_entered || (started_here && Worker::of(self.worktree.clone()).is_known()?);
            return if is_its_worker && role != Some(Role::Worker) { self.set_role(Role::Worker) } else { Ok(()) };
        }
        if input.agent_id.is_some() {
            if role == Some(Role::Visitor) {
                fs::remove_file(self.role_file()).context("cannot write in the git folder")?;
            }
        } else if started_here || has_entered {
            if role != Some(Role::Worker) {
                self.set_role(Role::Worker)?;
            }
        } else if role.is_none() {
            let arrived = calls.iter().any(|call| is_one_of(&SHELL_TOOLS, call));
            self.set_role(if arrived { Role::Visitor } else { Role::Worker })?;
        }
        Ok(())
    }

    /// Why the tool must not run, if it must not.
    fn objection(&self, input: &Input, dir: &Path) -> Result<Option<String>> {
        self.note_role(input, &[])?;
        if self.is_visited() {
            return Ok(None);
        }
        if is_one_of(&SHELL_TOOLS, &input.rest) && !variable(PREFIX).is_some_and(|prefix| is_our_prefix(&prefix)) {
            return Err(Error::new(format!("{PREFIX} is not treeguard's, so this command would run unguarded"))
                .hint(format!("restart Claude Code; if other settings have a {PREFIX}, rename it to {USERS_PREFIX}")));
        }
        self.refuse_if_astray(&input.rest, dir)
    }

    /// Logs a file tool's call as blocked if the guard would not let it write where it aims, and says why.
    fn refuse_if_astray(&self, call: &Value, dir: &Path) -> Result<Option<String>> {
        let typed = ["file_path", "notebook_path"].iter().find_map(|key| call["tool_input"][key].as_str());
        let Some(typed) = typed.filter(|_| is_one_of(&FILE_TOOLS, call)) else { return Ok(None) };
        let path = landing_place(dir, typed);
        let own = &self.worktree.path;
        if path.starts_with(own) && !path.starts_with(own.join(".git")) {
            return Ok(None);
        }
        let settings = Settings::load(&self.repo, &Options::default())?;
        let view = Inspector::open(self.repo.clone(), self.worktree.clone(), settings)?;
        let worker = guard::last_worker(&self.worktree);
        let found = view.explain(&path).context(format_args!("cannot look at {}", path.display()))?;
        let Some(found) = found.filter(|found| found.verdict.decision != Decision::Allowed) else { return Ok(None) };
        let op = if path.exists() { Op::Write } else { Op::Create };
        let event = Event::new(&worker, op, Decision::Blocked, found.verdict.rule.name, &path);
        let pid = variable("CLAUDE_PID").and_then(|pid| pid.to_str()?.parse().ok()).unwrap_or(0);
        audit::open_log(&self.repo)?.record(&Event { pid, process: "claude".into(), ..event });
        let instead = match (found.verdict.decision, found.target) {
            (Decision::Redirected, Some(target)) => format!("Write to {target:?} instead."),
            (Decision::Private, _) => "Only a shell command can reach that copy.".into(),
            _ => format!("Your worktree is {own:?}."),
        };
        Ok(Some(format!("this tool cannot write to {path:?}, because {}. {instead}", found.verdict.rule.reason)))
    }
}

/// The hook of a Claude Code that is outside any guard. Only its own worktrees concern it.
pub fn answer(input: &Input, dir: &Path) -> Result<Option<Value>> {
    let own = OwnWorktree::at(dir, &input.session_id);
    if input.hook_event_name == BEFORE_TOOL {
        let objection = own.and_then(|own| own.map_or(Ok(None), |own| own.objection(input, dir)));
        // A hook that merely fails lets the tool run.
        let objection =
            objection.unwrap_or_else(|error| Some(format!("{error}. {}", error.hint.as_deref().unwrap_or(""))));
        return Ok(objection.map(|reason| {
            json!({ "hookSpecificOutput": {
                "hookEventName": BEFORE_TOOL,
                "permissionDecision": "deny",
                "permissionDecisionReason": format!("treeguard: {reason}"),
            } })
        }));
    }
    if input.hook_event_name == Claude.on_prompt() {
        own?.filter(|own| !own.is_visited()).map_or(Ok(()), |own| input.note_prompt(&own.worktree))?;
        return Ok(None);
    }
    let Some(own) = own?.filter(|_| input.hook_event_name == Claude.after_tools()) else { return Ok(None) };
    let calls = input.rest["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
    own.note_role(input, calls)?;
    if own.is_visited() {
        return Ok(None);
    }
    for call in calls {
        let response = call["tool_response"].as_str().unwrap_or_default();
        if response.starts_with("<tool_use_error>") && response.contains(OWN_REFUSAL) {
            own.refuse_if_astray(call, dir)?;
        }
    }
    // Each command has a guard of its own, so it is the worktree's age that bounds the news.
    notice::tell(&super::Claude, input, &own.repo, &own.worktree, own.worktree.created())
}

fn was_started_in(worktree: &Worktree) -> bool {
    variable("CLAUDE_PROJECT_DIR").is_some_and(|project| files::resolve(project.as_ref()).starts_with(&worktree.path))
}

/// `claude --worktree` cannot be started in a guard of the worktree that it has yet to make.
pub fn was_started_unguarded_in(worktree: &Worktree) -> bool {
    was_started_in(worktree) && !in_worktrees_folder(&worktree.path)
}

fn in_worktrees_folder(path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| folder.ends_with(".claude/worktrees"))
}

fn is_one_of(tools: &[&str], call: &Value) -> bool {
    call["tool_name"].as_str().is_some_and(|name| tools.contains(&name))
}

/// Where a file tool's write would land. Claude Code reads `~` and `..` itself, and follows even a dangling symlink.
fn landing_place(dir: &Path, typed: &str) -> PathBuf {
    let at_home = typed.strip_prefix("~/").and_then(|rest| Some(etcetera::home_dir().ok()?.join(rest)));
    let mut path = files::resolve(&files::normalize(&at_home.unwrap_or_else(|| dir.join(typed))));
    for _ in 0..40 {
        let (Ok(target), Some(parent)) = (fs::read_link(&path), path.parent()) else { break };
        path = files::resolve(&parent.join(target));
    }
    path
}
