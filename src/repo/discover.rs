//! Finds a repository's checkouts from git's own files, which is quicker than starting git.

use super::config::Config;
use super::{Git, sharing};
use crate::error::{Context, Error, Result};
use crate::sys::files::{self, any_path};
use crate::sys::optional;
use crate::words::suggest;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// All paths are absolute and free of symlinks.
#[derive(Debug, Clone, Hash)]
pub struct Repo {
    /// The git folder that all checkouts share.
    pub common: PathBuf,
    /// `None` in a bare layout, or where a separate git folder has lost track of it.
    pub main: Option<PathBuf>,
    pub bare: bool,
    /// `core.sharedRepository` lets the other users of its group write in it.
    pub shared: bool,
}

/// A linked worktree, or the main checkout as its own guard has it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worktree {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// Its own folder under `worktrees/` in the shared git folder. For one that was removed, the folder of its records.
    /// For the main checkout, the shared git folder itself.
    #[serde(with = "any_path")]
    pub admin: PathBuf,
}

/// Where a folder lies: in which repository, and in which linked worktree, if in one.
#[derive(Debug, Clone)]
pub struct Place {
    pub repo: Repo,
    pub worktree: Option<Worktree>,
}

impl Place {
    pub fn of(dir: &Path) -> Result<Self> {
        Self::find(dir)?.ok_or_else(|| {
            Error::new(format!("{} is not in a git repository", dir.display()))
                .hint("change into one of the repository's checkouts, or name it with -C DIR")
        })
    }

    /// `None` outside any repository. Inside a submodule, the answer is about the superproject.
    pub fn find(dir: &Path) -> Result<Option<Self>> {
        let dir = dir.canonicalize().context(format_args!("cannot enter {}", dir.display()))?;
        let mut submodule = None;
        for top in dir.ancestors() {
            let Some(git_dir) = git_dir_at(top)? else { continue };
            if git_dir.join("commondir").exists() {
                return Self::linked(top, git_dir).map(Some);
            }
            let is_submodule =
                git_dir.ancestors().any(|dir| dir.ends_with("modules") && dir.parent().is_some_and(is_git_dir));
            let place = Self { repo: Repo::open(git_dir, top)?, worktree: None };
            if !is_submodule {
                return Ok(Some(place));
            }
            submodule.get_or_insert(place);
        }
        Ok(submodule)
    }

    fn linked(top: &Path, admin: PathBuf) -> Result<Self> {
        let common = pointer(&admin.join("commondir"), b"").filter(|common| is_git_dir(common));
        let common = common.ok_or_else(|| damaged(top, "its `commondir` leads to no repository"))?;
        let worktree = Worktree::registered_at(&admin).filter(|worktree| top == admin || worktree.path == top);
        let worktree = worktree.ok_or_else(|| damaged(top, "git has this worktree on record at another path"))?;
        Ok(Self { repo: Repo::open(common, &worktree.path)?, worktree: Some(worktree) })
    }

    /// The linked worktree, or else the main checkout.
    pub fn checkout(&self) -> Result<Worktree> {
        match self.repo.main_worktree().filter(|_| self.worktree.is_none()) {
            Some(main) => Ok(main),
            None => self.linked_worktree().cloned(),
        }
    }

    /// The linked worktree, or an error that says how to get one.
    pub fn linked_worktree(&self) -> Result<&Worktree> {
        self.worktree.as_ref().ok_or_else(|| {
            let here = if self.repo.bare { "a bare repository" } else { "the main checkout" };
            let ways = "run this in one, or name it with -w NAME or -C DIR; `treeguard new NAME` makes one";
            Error::new(format!("this is {here}, and a worker needs a linked worktree of its own")).hint(
                if self.repo.bare {
                    ways.into()
                } else {
                    format!("{ways}, and `treeguard run --here` guards the main checkout itself")
                },
            )
        })
    }
}

impl Repo {
    pub(super) fn open(common: PathBuf, near: &Path) -> Result<Self> {
        let file = common.join("config");
        let mut config = Config::read(&file).context(format_args!("cannot read {}", file.display()))?;
        if config.is_true("extensions.worktreeconfig") {
            let file = common.join("config.worktree");
            let own = optional(Config::read(&file)).context(format_args!("cannot read {}", file.display()))?;
            config.0.extend(own.unwrap_or_default().0);
        }
        let bare = config.is_true("core.bare");
        let mut repo = Self { common, main: None, bare, shared: sharing::lets_the_group_write(&config) };
        if !bare {
            let named = config.last("core.worktree").map(|path| files::resolve(&repo.common.join(files::path(path))));
            repo.main = named.filter(|main| main.is_dir()).or_else(|| repo.find_main(near));
        }
        Ok(repo)
    }

    /// Git keeps no way back from a separate git folder to its checkout, so treeguard notes it when it sees it.
    fn find_main(&self, near: &Path) -> Option<PathBuf> {
        let note = self.state_dir().join("main-checkout");
        let noted = fs::read_link(&note).ok();
        let beside = self.common.parent().filter(|_| self.common.ends_with(".git"));
        let mut candidates = near.ancestors().chain(noted.as_deref()).chain(beside);
        let main = candidates
            .find(|&top| top != self.common && git_dir_at(top).ok().flatten().as_ref() == Some(&self.common))?;
        if Some(main) != beside && Some(main) != noted.as_deref() && self.make_state_dir().is_ok() {
            let _ = fs::remove_file(&note);
            let _ = std::os::unix::fs::symlink(main, &note);
        }
        Some(main.to_owned())
    }

    /// The linked worktrees that git knows, those whose folder has gone included.
    pub fn worktrees(&self) -> Result<Vec<Worktree>> {
        let list = self.common.join("worktrees");
        let admins = files::children(&list).context(format_args!("cannot read {}", list.display()))?;
        Ok(admins.iter().filter_map(|admin| Worktree::registered_at(admin)).collect())
    }

    /// What people call the project: `app` for `app/.git`, `app/.bare` and `app.git`.
    pub fn name(&self) -> &OsStr {
        let name = match &self.main {
            Some(main) => main.file_name(),
            None => {
                self.common.ancestors().filter_map(Path::file_stem).find(|name| !files::bytes(name).starts_with(b"."))
            }
        };
        name.unwrap_or_default()
    }

    /// Git in a checkout or in the git folder. With `safe.bareRepository=explicit`, git must be told of the second.
    pub fn git_at(&self, dir: &Path) -> Git {
        let in_a_checkout = Place::find(dir).is_ok_and(|place| place.is_some_and(|it| it.worktree.is_some()));
        if files::resolve(dir).starts_with(&self.common) && !in_a_checkout {
            Git::at(&self.common).arg("--git-dir=.")
        } else {
            Git::at(dir)
        }
    }

    /// For a guard of the main checkout.
    pub fn main_worktree(&self) -> Option<Worktree> {
        Some(Worktree { path: self.main.clone()?, admin: self.common.clone() })
    }

    /// The main checkout, or the git folder where there is none.
    pub fn home(&self) -> &Path {
        self.main.as_deref().unwrap_or(&self.common)
    }
}

impl Worktree {
    pub fn registered_at(admin: &Path) -> Option<Self> {
        // The last name is not followed: git-annex makes `.git` a symlink.
        let path = files::resolve(written_path(&admin.join("gitdir"), b"")?.parent()?);
        Some(Self { path, admin: admin.to_owned() })
    }

    /// An empty worktree in the folder `top`, which git can work in but does not list.
    pub fn unlisted(repo: &Repo, top: &Path) -> io::Result<Self> {
        let worktree = Self { path: top.join("worktree"), admin: top.join("admin") };
        let line = |prefix: &str, path: &Path| [prefix.as_bytes(), files::bytes(path), b"\n"].concat();
        fs::create_dir(&worktree.path)?;
        fs::create_dir(&worktree.admin)?;
        fs::write(worktree.path.join(".git"), line("gitdir: ", &worktree.admin))?;
        fs::write(worktree.admin.join("gitdir"), line("", &worktree.path.join(".git")))?;
        fs::write(worktree.admin.join("commondir"), line("", &repo.common))?;
        fs::write(worktree.admin.join("HEAD"), "ref: refs/heads/a-new-worker\n")?;
        Ok(worktree)
    }

    /// It looks at the disk, so a caller that asks often keeps the answer.
    pub fn is_main(&self) -> bool {
        self.admin.join("objects").is_dir() && !self.admin.join("commondir").exists()
    }

    pub fn admin_name(&self) -> &OsStr {
        self.admin.file_name().unwrap_or_default()
    }

    /// When git made it.
    pub fn created(&self) -> Option<std::time::SystemTime> {
        self.admin.join("commondir").metadata().ok()?.modified().ok()
    }

    pub fn folder_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

fn is_git_dir(dir: &Path) -> bool {
    dir.join("HEAD").symlink_metadata().is_ok() && (dir.join("objects").is_dir() || dir.join("commondir").is_file())
}

/// The git folder of a checkout whose top is `top`, or `top` itself if it is one.
fn git_dir_at(top: &Path) -> Result<Option<PathBuf>> {
    let dot_git = top.join(".git");
    if !dot_git.is_file() {
        return Ok([dot_git, top.to_owned()].iter().find(|dir| is_git_dir(dir)).map(|dir| files::resolve(dir)));
    }
    let target = pointer(&dot_git, b"gitdir: ").ok_or_else(|| damaged(top, "it has no `gitdir:` line"))?;
    if !is_git_dir(&target) {
        return Err(damaged(top, &format!("it points to {}, which is not a git folder", target.display())));
    }
    Ok(Some(target))
}

/// Reads a file that holds one path, absolute or relative to the file.
fn pointer(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    written_path(file, prefix).map(|path| files::resolve(&path))
}

fn written_path(file: &Path, prefix: &[u8]) -> Option<PathBuf> {
    let content = files::read_limited(file, 64 << 10).ok()?;
    let mut line = content.strip_prefix(prefix)?;
    while let [rest @ .., b'\n' | b'\r'] = line {
        line = rest;
    }
    let base = file.parent().filter(|_| !line.is_empty())?;
    Some(base.join(files::path(line)))
}

fn damaged(top: &Path, cause: &str) -> Error {
    Error::new(format!("the gitfile {} is damaged: {cause}", top.join(".git").display()))
        .hint(format!("run `{}` in the main checkout", suggest("git worktree repair").path(top)))
}
