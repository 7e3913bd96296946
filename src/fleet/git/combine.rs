//! Merges and rebases that only make objects, so that a conflict touches no file, index or ref.

use super::{Checkout, scratch_commit};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::repo::{Git, ObjectId};
use crate::sys::files;
use std::path::PathBuf;

pub enum Combined {
    /// The resulting tree or commit.
    Clean(ObjectId),
    Conflict(Vec<PathBuf>),
}

pub enum Author<'a> {
    User,
    /// The author and date of this commit.
    Of(&'a ObjectId),
}

impl Checkout {
    /// The tree that merging two commits gives, under this checkout's attributes.
    pub fn merged_tree(&self, ours: &ObjectId, theirs: &ObjectId) -> Result<Combined> {
        let options = ["--write-tree", "-z", "--name-only", "--no-messages"];
        let output = self.git().arg("merge-tree").args(options).args([ours, theirs]).output()?;
        let mut words = output.stdout.split(|&byte| byte == 0).filter(|word| !word.is_empty());
        match (output.status.code(), words.next().and_then(|tree| ObjectId::parse(tree.trim_ascii()))) {
            (Some(0), Some(tree)) => Ok(Combined::Clean(tree)),
            (Some(1), Some(_)) => Ok(Combined::Conflict(words.map(|path| files::path(path).into()).collect())),
            (Some(129), _) => Err(Git::failure(&output).hint("merging needs git 2.38 or later")),
            _ => Err(Git::failure(&output)),
        }
    }

    /// Copies `commits`, oldest first and none a merge, onto `onto`. Those that it already has are dropped.
    pub fn replayed(&self, commits: &[ObjectId], onto: &ObjectId) -> Result<Combined> {
        let mut tip = onto.to_owned();
        for commit in commits {
            interrupt::check()?;
            let names = [
                format!("{commit}^"),
                format!("{tip}^{{tree}}"),
                format!("{commit}^^{{tree}}"),
                format!("{commit}^{{tree}}"),
            ];
            let [parent, before, from, to] = <[ObjectId; 4]>::try_from(self.git().arg("rev-parse").args(names).ids()?)
                .map_err(|_| Error::new("git printed no trees"))?;
            // With the commit's own parent under it, the tip's files merge with just that commit's change.
            let stand_in = scratch_commit(self.git(), &tip, [&parent], "A step of a rebase")?;
            match self.merged_tree(&stand_in, commit)? {
                Combined::Clean(tree) if tree == before && from != to => {}
                Combined::Clean(tree) => {
                    tip = self.commit(&tree, &[&tip], &self.message(commit)?, Author::Of(commit))?
                }
                conflict => return Ok(conflict),
            }
        }
        Ok(Combined::Clean(tip))
    }

    pub fn message(&self, commit: &ObjectId) -> Result<Vec<u8>> {
        self.describe(commit, "%B")
    }

    /// A commit in the user's name, signed if their settings ask for it.
    pub fn commit(&self, tree: &str, parents: &[&ObjectId], message: &[u8], author: Author) -> Result<ObjectId> {
        let signed = self.git().args(["config", "--type=bool", "commit.gpgSign"]).answer()?;
        let mut git = self.git().args(["commit-tree", tree]).args(signed.filter(|value| value == "true").map(|_| "-S"));
        if let Author::Of(commit) = author {
            let described = self.describe(commit, "%an%x00%ae%x00@%ad")?;
            let fields = described.split(|&byte| byte == 0).map(files::path);
            for (name, value) in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].into_iter().zip(fields) {
                git = git.env(name, value);
            }
        }
        git.args(parents.iter().flat_map(|parent| ["-p", parent])).input(message)?.id()
    }

    /// The text is in the encoding in which git writes commits, whatever the user has chosen for reading them.
    fn describe(&self, commit: &ObjectId, format: &str) -> Result<Vec<u8>> {
        let encoding = self.git().args(["config", "i18n.commitEncoding"]).answer()?.unwrap_or_else(|| "UTF-8".into());
        let options = [format!("--pretty=format:{format}"), format!("--encoding={encoding}")];
        self.git().args(["log", "-1", "--no-show-signature", "--date=raw"]).args(options).arg(commit).arg("--").run()
    }
}
