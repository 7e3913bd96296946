use super::options::Flags;
use super::progress::Progress;
use crate::audit::scan;
use crate::cli::{Context, output};
use crate::error::{Error, Result};
use crate::guard::{self, JoinRequest, at};
use crate::policy::DotGit;
use crate::tools::editable;
use std::path::PathBuf;

/// Start this worker's guard, and keep it running until `unmount`
///
/// Each later `run` joins it, which is quicker than starting one, and finds its caches warm.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard mount --id BUG-779 && treeguard run -- make test")]
pub struct Mount {
    #[command(flatten)]
    flags: Flags,
    /// Also show the worker's view to every program, at this empty folder
    #[arg(long, value_name = "DIR")]
    at: Option<PathBuf>,
    /// Print the worker and its guard as JSON
    #[arg(long)]
    json: bool,
}

impl Mount {
    pub fn run(self, context: &Context) -> Result<u8> {
        let (repo, worktree) = context.worktree()?;
        let place = self.at.map(|dir| at::prepare(&repo, &worktree, &context.dir.join(dir))).transpose()?;
        let mut request = self.flags.request(context)?;
        request.prefers_directory = place.is_some();
        request.also_private = editable::look(&repo, &worktree, None)?.folders;
        if let Err(error) = scan::record_baseline(&repo) {
            output::warning(error.to_string());
        }
        // It is asked to stay only once all has worked, so that a failure leaves nothing running.
        let info = guard::join(&repo, &worktree, &request, &Progress::default())?.info;
        for line in &info.warnings {
            output::warning(line);
        }
        if let Some(dir) = &place {
            if info.dot_git == DotGit::File && info.could_be_directory {
                return Err(Error::new(
                    "the running guard shows .git as a file, so git in that folder would bypass it",
                )
                .hint("end it first with `treeguard unmount`, or start it with `--dot-git directory`"));
            }
            at::mount(&worktree, dir)?;
            output::warning(format!(
                "a program that enters {} is not inside the guard: its writes to the main checkout's own path are not guarded",
                dir.display()
            ));
        }
        guard::join(&repo, &worktree, &JoinRequest { stay: true, ..request }, &())?;
        if self.json {
            let at = place.as_ref().map(|dir| dir.to_string_lossy());
            output::json(
                &serde_json::json!({"worker": info.worker, "worktree": worktree.path.to_string_lossy(), "pid": info.pid, "at": at}),
            )?;
        } else {
            output::note(format!(
                "the guard of {} runs until `treeguard unmount`; `treeguard run -- COMMAND` enters it",
                info.worker
            ));
        }
        Ok(0)
    }
}
