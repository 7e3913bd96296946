//! The worktrees that the worker makes itself. They are real ones, which git outside and the other commands know.
//!
//! Git inside names them by paths that hold only inside. So the two files that tie such a worktree to its own git
//! folder exist twice: as git wrote them, among the notes in that folder, and as they must be outside.

use crate::concurrency::Memo;
use crate::error::Result;
use crate::inherit::Inheritor;
use crate::policy::{DotGit, Settings};
use crate::repo::ignored::{Ignored, literal_line};
use crate::repo::records::WORKERS;
use crate::repo::{Repo, Worktree};
use crate::sys::{ReadPath, RootedPath, files, optional};
use crate::view::layer::Layer;
use rustix::fs::RenameFlags;
use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The notes' folder is named by this and the ID of the maker's layer.
pub const MADE_BY: &str = "made-by-";
/// The start of a `.gitignore` that is treeguard's.
const IGNORE_HEADER: &[u8] = b"# Worktrees that a worker has made\n/.gitignore\n";

pub struct Made {
    admin: OsString,
    /// Its top, as the worker named it and as it lies on disk.
    pub seen: PathBuf,
    pub real: PathBuf,
    /// Its git folder lies in the layer, where nobody else knows it: its files do too, or the first release made it.
    is_private: bool,
}

pub struct MadeWorktrees {
    repo: Repo,
    worktree: Worktree,
    settings: Settings,
    admins: RootedPath,
    private_admins: RootedPath,
    workers: RootedPath,
    /// The name of the notes' folder, among the records of the worktree that was made.
    notes: PathBuf,
    known: Memo<(), Vec<Made>>,
}

impl MadeWorktrees {
    pub fn new(repo: &Repo, worktree: &Worktree, settings: &Settings, shared: &RootedPath, layer: &Layer) -> Self {
        Self {
            repo: repo.clone(),
            worktree: worktree.clone(),
            settings: settings.clone(),
            admins: shared.join("worktrees"),
            private_admins: layer.git.join("worktrees"),
            workers: shared.join(WORKERS),
            notes: format!("{MADE_BY}{}", layer.id).into(),
            known: Memo::default(),
        }
    }

    /// One that somebody has moved from outside is the worker's no longer.
    pub fn is_made(&self, admin: &OsStr) -> bool {
        let is_as_published = |gitdir: Vec<u8>| {
            self.note(admin, "published")
                .read()
                .is_ok_and(|all| all.split_inclusive(|&byte| byte == b'\n').any(|it| it == gitdir))
        };
        self.note(admin, "").exists() && self.admins.join(admin).join("gitdir").read().map_or(true, is_as_published)
    }

    /// `gitdir` and `gitfile` are the two files as the worker has them.
    pub fn note(&self, admin: &OsStr, name: &str) -> ReadPath {
        self.writable_note(admin, name).read_only()
    }

    fn writable_note(&self, admin: &OsStr, name: &str) -> RootedPath {
        // The records get their symlink when a command first treats the worktree as a worker.
        let link = self.admins.join(admin).join("treeguard");
        let linked = link.read_link().ok().and_then(|target| Some(self.workers.join(target.file_name()?)));
        linked.unwrap_or(link).join(&self.notes).join(name)
    }

    pub fn all(&self) -> Arc<Vec<Made>> {
        let list = |dir: &ReadPath| dir.list().unwrap_or_default().into_iter().map(|entry| entry.name);
        let Ok(all) = self.known.get((), || {
            let real = list(&self.admins.read_only())
                .filter(|admin| self.is_made(admin))
                .filter_map(|admin| self.find(&admin, &self.note(&admin, "gitdir")));
            let private = list(&self.private_admins.read_only()).filter_map(|admin| {
                Some(Made {
                    is_private: true,
                    ..self.find(&admin, &self.private_admins.read_only().join(&admin).join("gitdir"))?
                })
            });
            Ok::<_, Infallible>(real.chain(private).collect())
        });
        all
    }

    /// Git inside names their git folders by the path that it has for the repository, which changes with the shape of
    /// `.git`. Called at each start, this points them to where git will look now.
    pub fn repoint(&self) -> io::Result<()> {
        let pinned = self.settings.dot_git == DotGit::Directory;
        let git_dir = if pinned { self.worktree.path.join(".git") } else { self.repo.common.clone() };
        for made in self.all().iter() {
            let gitfile = match self.within(&made.real) {
                Some(rel) if made.is_private => self.in_worktree(rel)?.join(".git"),
                _ => self.writable_note(&made.admin, "gitfile"),
            };
            let Some(old) = optional(gitfile.read())? else { continue };
            let target = files::path(old.strip_prefix(b"gitdir: ").unwrap_or_default().trim_ascii_end());
            let admin = git_dir.join("worktrees").join(&made.admin);
            if files::normalize(&made.seen.join(target)) != admin {
                gitfile.replace(&[b"gitdir: ", files::bytes(&admin), b"\n"].concat(), 0o644)?;
            }
        }
        Ok(())
    }

    /// Those that a guard of the main checkout has made elsewhere. Its history does not reach them.
    pub fn beside_main(&self) -> Vec<OsString> {
        let all = self.all();
        let beside = all.iter().filter(|made| self.worktree.is_main() && self.within(&made.real).is_none());
        beside.map(|made| made.admin.clone()).collect()
    }

    /// From the next start on they are workers like any other, which that guard cannot change.
    pub fn release_those_beside_main(&self) -> io::Result<()> {
        for admin in self.beside_main() {
            self.writable_note(&admin, "").remove_all()?;
        }
        self.forget();
        Ok(())
    }

    /// Called when one may have been added, moved or removed.
    pub fn forget(&self) {
        self.known.clear();
    }

    fn find(&self, admin: &OsStr, gitdir: &ReadPath) -> Option<Made> {
        let text = gitdir.read().ok()?;
        let gitfile = files::path(text.strip_suffix(b"\n")?);
        // A relative path starts at the entry as git saw it, which may have been by either path to `.git`.
        let from = |git_dir: &PathBuf| {
            let seen = files::normalize(&git_dir.join("worktrees").join(admin).join(gitfile).with_file_name(""));
            let in_main = self.repo.main.as_ref().filter(|_| !seen.starts_with(&self.worktree.path));
            let landing = in_main.and_then(|main| Some(self.worktree.path.join(seen.strip_prefix(main).ok()?)));
            Made { admin: admin.into(), real: landing.unwrap_or_else(|| seen.clone()), seen, is_private: false }
        };
        let holds_a_checkout = |top: &Path| self.worktree.path.starts_with(top) || self.repo.home().starts_with(top);
        let git_dirs = [self.worktree.path.join(".git"), self.repo.common.clone()];
        git_dirs.iter().map(from).find(|made| made.real.is_dir() && !holds_a_checkout(&made.seen))
    }

    /// The paths within the worktree of those that git is to ignore. All of them share one list, so a path is left off
    /// if one of them has it too, as `api` may have `api/`.
    pub fn to_ignore(&self) -> Vec<PathBuf> {
        let all = self.all();
        let is_unique = |rel: &&Path| !all.iter().any(|made| made.real.join(rel).symlink_metadata().is_ok());
        all.iter().filter_map(|made| self.within(&made.real)).filter(is_unique).map(Path::to_owned).collect()
    }

    fn within<'a>(&self, real: &'a Path) -> Option<&'a Path> {
        files::within(real, &self.worktree.path)
    }

    /// If this path on disk is the `.git` of one: the name of its git folder.
    pub fn with_gitfile(&self, real: &Path) -> Option<OsString> {
        let top = real.parent().filter(|_| real.ends_with(".git"))?;
        self.all().iter().find(|made| made.real == top && !made.is_private).map(|made| made.admin.clone())
    }

    /// Called once git has made the git folder.
    pub fn begin(&self, admin: &OsStr) -> io::Result<()> {
        self.writable_note(admin, "").make_dirs(0o700)
    }

    /// Called when `gitdir` changes. Once git has written it whole, makes the worktree known outside.
    pub fn publish(&self, admin: &OsStr) -> io::Result<()> {
        self.forget();
        if !self.note(admin, "gitdir").read().is_ok_and(|line| line.ends_with(b"\n")) {
            return Ok(());
        }
        let Some(made) = self.find(admin, &self.note(admin, "gitdir")) else { return self.keep_private(admin) };
        let link = [b"gitdir: ", files::bytes(&self.admins.join(admin).path()), b"\n"].concat();
        let ending = [b"/worktrees/", files::bytes(admin), b"\n"].concat();
        let gitfile = made.real.join(".git");
        // Another checkout is never claimed.
        if optional(files::read_limited(&gitfile, 64 << 10))?.is_some_and(|text| !text.ends_with(&ending)) {
            return Ok(());
        }
        self.stop_ignoring(admin)?;
        if let Some(rel) = self.within(&made.real) {
            self.in_worktree(rel)?.join(".git").replace(&link, 0o644)?;
            self.have_git_ignore(rel)?;
        }
        let gitdir = self.admins.join(admin).join("gitdir");
        let line = [files::bytes(&gitfile), b"\n"].concat();
        // The old line too, since a request may look between these two steps.
        let both = [optional(gitdir.read())?.unwrap_or_default(), line.clone()].concat();
        self.writable_note(admin, "published").replace(&both, 0o600)?;
        gitdir.replace(&line, 0o644)?;
        self.writable_note(admin, "published").replace(&line, 0o600)
    }

    /// For one whose files do not exist outside, as in a private folder. Git there would prune its git folder.
    fn keep_private(&self, admin: &OsStr) -> io::Result<()> {
        let real = self.admins.join(admin);
        let private = self.private_admins.join(admin);
        self.stop_ignoring(admin)?;
        self.private_admins.make_dirs(0o755)?;
        real.rename(&private, RenameFlags::NOREPLACE)?;
        private
            .join("treeguard")
            .join(&self.notes)
            .join("gitdir")
            .rename(&private.join("gitdir"), RenameFlags::empty())?;
        self.forget();
        private.join("treeguard").remove_all()
    }

    /// Called before the worker removes its `.git`.
    pub fn drop_gitfile(&self, admin: &OsStr) -> io::Result<()> {
        let all = self.all();
        let rel = all.iter().find(|made| made.admin == admin).and_then(|made| self.within(&made.real));
        rel.map_or(Ok(()), |rel| optional(self.in_worktree(rel)?.join(".git").unlink()).map(drop))
    }

    /// Called before the worker removes its git folder, which looks empty.
    pub fn end(&self, admin: &OsStr) -> io::Result<()> {
        self.stop_ignoring(admin)?;
        for name in &["gitdir", "treeguard"] {
            self.admins.join(admin).join(name).remove_all()?;
        }
        self.forget();
        Ok(())
    }

    /// Called whenever git has written its index. The first time, that ends the checkout.
    pub fn inherit(&self, admin: &OsStr) -> Result<()> {
        let done = self.writable_note(admin, "inherited");
        let admin = self.admins.join(admin).path();
        let Some(worktree) = Worktree::registered_at(&admin).filter(|_| done.make_dir(0o700).is_ok()) else {
            return Ok(());
        };
        Inheritor::new(&self.repo, &worktree, &self.settings, &())?.map_or(Ok(()), |mut heir| heir.update(&|| false))
    }

    fn in_worktree(&self, rel: &Path) -> io::Result<RootedPath> {
        Ok(RootedPath::root(&self.worktree.path)?.join(rel))
    }

    /// Git inside has its own list. For git outside, a folder that holds only worktrees gets a `.gitignore`.
    fn have_git_ignore(&self, rel: &Path) -> io::Result<()> {
        let Some((dir, name)) = rel.parent().zip(rel.file_name()) else { return Ok(()) };
        let dir = self.in_worktree(dir)?;
        let text = optional(dir.join(".gitignore").read())?.unwrap_or(IGNORE_HEADER.into());
        let holds_only_worktrees =
            dir.list()?.iter().all(|it| it.name == ".gitignore" || dir.join(&it.name).join(".git").exists());
        let is_ignored = Ignored::new(&self.worktree.path, &self.repo.common).matches_in_repository(rel, true);
        if is_ignored || !holds_only_worktrees || !text.starts_with(IGNORE_HEADER) {
            return Ok(());
        }
        dir.join(".gitignore").replace(&[text, literal_line(name.as_ref()), b"\n".into()].concat(), 0o644)
    }

    fn stop_ignoring(&self, admin: &OsStr) -> io::Result<()> {
        let old = Worktree::registered_at(&self.admins.join(admin).path());
        let Some(rel) = old.as_ref().and_then(|old| self.within(&old.path)) else { return Ok(()) };
        let file = self.in_worktree(&rel.with_file_name(".gitignore"))?;
        let Some(text) = optional(file.read())?.filter(|text| text.starts_with(IGNORE_HEADER)) else { return Ok(()) };
        let line = literal_line(rel.file_name().unwrap_or_default().as_ref());
        let kept = text.split_inclusive(|&byte| byte == b'\n').filter(|it| it.strip_suffix(b"\n") != Some(&line));
        let kept = Vec::from_iter(kept.flatten().copied());
        if kept == IGNORE_HEADER { file.unlink() } else { file.replace(&kept, 0o644) }
    }
}
