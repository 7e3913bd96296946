use crate::cli::{Context, output};
use crate::error::Result;
use crate::guard::{Control, IfBusy, at};

/// End this worker's guard. Its files, its stash and its history stay
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard unmount")]
pub struct Unmount {
    /// End it even though something runs inside; that program's reads and writes in the repository then fail
    #[arg(long)]
    force: bool,
    /// Print as JSON whose guard ended
    #[arg(long)]
    json: bool,
}

impl Unmount {
    pub fn run(self, context: &Context) -> Result<u8> {
        let worktree = context.place()?.checkout()?;
        let ended = Control::of(&worktree).unmount(IfBusy::by_flag(self.force))?;
        at::unmount_all(&worktree)?;
        if self.json {
            let worker = ended.map(|info| info.worker);
            let worktree = worktree.path.to_string_lossy();
            output::json(&serde_json::json!({"worker": worker, "worktree": worktree}))?;
            return Ok(0);
        }
        output::note(
            ended.map_or("this worker has no guard running".into(), |info| {
                format!("ended the guard of {}", info.worker)
            }),
        );
        Ok(0)
    }
}
