//! A throw-away copy of a checkout's index, to look at uncommitted work without staging it.

use super::{Checkout, checkout, nul_separated};
use crate::error::{Context, Result};
use crate::repo::{Git, ObjectId};
use crate::sys::files;
use crate::sys::optional;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub struct Draft<'a> {
    checkout: &'a Checkout,
    scratch: TempDir,
    /// The repository's objects, if new ones are to go with the draft instead.
    borrowed_objects: Option<OsString>,
}

impl<'a> Draft<'a> {
    /// In the copy, files marked `assume-unchanged` or `skip-worktree` count like any other, if they exist.
    pub fn of(checkout: &'a Checkout) -> Result<Self> {
        let step = "cannot copy the index";
        let draft = Self { checkout, scratch: tempfile::tempdir().context(step)?, borrowed_objects: None };
        let index = checkout.git_dir.join("index");
        // Git compares the index's own time with the files', to catch edits made in the same instant.
        if let Some(time) = optional(index.metadata().and_then(|found| found.modified())).context(step)? {
            let copy = draft.scratch.path().join("index");
            fs::copy(&index, &copy).and_then(|_| File::open(&copy)?.set_modified(time)).context(step)?;
        }
        let entries = draft.git().args(["ls-files", "-v", "-z"]).paths()?;
        let hidden = entries.iter().filter_map(|entry| match files::bytes(entry) {
            [b'S' | b's' | b'h', b' ', path @ ..] => Some(files::path(path).to_owned()),
            _ => None,
        });
        let hidden: Vec<_> = hidden.filter(|path| checkout.path.join(path).symlink_metadata().is_ok()).collect();
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"].into_iter().filter(|_| !hidden.is_empty()) {
            draft.git().args(["update-index", flag, "-z", "--stdin"]).input(&nul_separated(&hidden))?.run()?;
        }
        Ok(draft)
    }

    /// Keeps the objects that the draft makes out of the repository at `common`.
    pub fn leaving_no_trace(self, common: &Path) -> Result<Self> {
        // A link spares the quoting that a colon in the path would need.
        let link = self.scratch.path().join("shared");
        std::os::unix::fs::symlink(common.join("objects"), &link).context("cannot make a scratch folder")?;
        fs::create_dir(self.scratch.path().join("objects")).context("cannot make a scratch folder")?;
        Ok(Self { borrowed_objects: Some(link.into()), ..self })
    }

    pub fn git(&self) -> Git {
        let git = self.checkout.git().env("GIT_INDEX_FILE", self.scratch.path().join("index"));
        let git = git.args(["-c", "core.splitIndex=false", "-c", "core.fsmonitor=false", "-c", "core.safecrlf=false"]);
        match &self.borrowed_objects {
            Some(shared) => git
                .env("GIT_OBJECT_DIRECTORY", self.scratch.path().join("objects"))
                .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", shared),
            None => git,
        }
    }

    pub fn uncommitted(&self) -> Result<Vec<PathBuf>> {
        checkout::uncommitted(self.git(), self.checkout)
    }

    /// A tree of all the work. Of untracked files, it leaves out the ignored, the inherited, and repositories, which
    /// git cannot hold.
    pub fn whole_tree(&self) -> Result<ObjectId> {
        let sparse = self.git().args(["config", "--type=bool", "core.sparseCheckout"]).answer()?;
        self.git().args(["add", "--update"]).args(sparse.filter(|value| value == "true").map(|_| "--sparse")).run()?;
        let inherited = self.checkout.inherited()?;
        let mut new = self.git().args(["ls-files", "-z", "--others", "--exclude-standard"]).paths()?;
        new.retain(|path| !files::bytes(path).ends_with(b"/") && !inherited.covers(path));
        let add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        self.git().args(add).input(&nul_separated(&new))?.run()?;
        self.git().arg("write-tree").id()
    }
}
