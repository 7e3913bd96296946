//! The flags that shape a guard.

use crate::cli::Context;
use crate::error::{Error, Result};
use crate::guard::JoinRequest;
use crate::policy::{DotGit, OnEscape, Options};
use std::path::PathBuf;

const LONGEST_ID: usize = 200;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Flags {
    /// The worker's name in the log [default: its running guard's, else $TREEGUARD_WORKER, else the folder's name]
    #[arg(long)]
    pub id: Option<String>,
    /// What becomes of a write to the main checkout [default: redirect]
    #[arg(long, value_name = "WHAT")]
    pub on_escape: Option<OnEscape>,
    /// What .git is in the worktree [default: auto]
    #[arg(long, value_name = "WHAT")]
    pub dot_git: Option<DotGit>,
    /// Leave the worktree on the real disk: full speed, but no log of allowed writes
    #[arg(long)]
    pub native: bool,
    /// Keep the worker's changes to a folder outside the repository private; may be repeated
    #[arg(long, value_name = "DIR")]
    pub private: Vec<PathBuf>,
}

impl From<Options> for Flags {
    fn from(Options { id, on_escape, dot_git, native, private }: Options) -> Self {
        Self { id, on_escape, dot_git, native, private: private.into_iter().map(Into::into).collect() }
    }
}

impl Flags {
    pub fn must_suit_main(&self) -> Result<()> {
        if self.native
            || self.on_escape.is_some()
            || self.dot_git.is_some()
            || !self.private.is_empty()
            || self.id.is_some()
        {
            return Err(Error::new("a guard of the main checkout takes none of the options for a worker")
                .hint("leave out --id, --on-escape, --dot-git, --native and --private"));
        }
        Ok(())
    }

    /// What to ask of the guard.
    pub fn request(self, context: &Context) -> Result<JoinRequest> {
        let fallback_id = std::env::var("TREEGUARD_WORKER").ok().filter(|id| !id.is_empty());
        if let Some(id) = self.id.as_ref().or(fallback_id.as_ref())
            && (id.trim().is_empty() || id.len() > LONGEST_ID || id.contains(char::is_control))
        {
            return Err(Error::new(format!("{id:?} cannot be a worker's ID"))
                .hint(format!("use 1 to {LONGEST_ID} bytes of printable text")));
        }
        let folder =
            |typed: &PathBuf| match context.dir.join(typed).canonicalize() {
                Ok(folder) if folder.is_dir() => Ok(folder.into()),
                _ => Err(Error::new(format!("--private {} is not a folder", typed.display()))
                    .hint("name a folder that exists")),
            };
        let private = self.private.iter().map(folder).collect::<Result<_>>()?;
        let options =
            Options { id: self.id, on_escape: self.on_escape, dot_git: self.dot_git, native: self.native, private };
        Ok(JoinRequest { options, fallback_id, ..JoinRequest::default() })
    }
}
