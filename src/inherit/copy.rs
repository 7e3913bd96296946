//! Fills a draft with copies, on several threads.

use super::Reporter;
use super::dependencies::is_virtualenv;
use super::dotenv::{self, Rewriter};
use super::draft::Draft;
use super::manifest::Stamp;
use super::repoint::{self, Repointer, Syntax};
use super::walk::{Fault, Item, fault};
use crate::sys::stat::timespec;
use crate::sys::{Errno, RootedPath, Stat, fail, files, namespace, sqlite};
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Timestamps, Uid};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

/// Fewer files than this are not worth a thread.
const FEW: usize = 64;
/// From this size on, a file may have holes that are worth looking for.
const LARGE: u64 = 1 << 20;
const QUIET_FOR: Duration = Duration::from_secs(1);

/// One file or folder on its way.
pub struct Load {
    /// Its path in the checkout.
    pub rel: PathBuf,
    pub source: RootedPath,
    pub items: Vec<Item>,
    /// Its place in the draft, and then in the worktree.
    pub aside: RootedPath,
    pub worktree: RootedPath,
    pub repointer: Repointer,
    /// `None` where the files are the worker's own already.
    pub rewriter: Option<Rewriter>,
    /// A relative symlink keeps its text while it stays in this folder.
    pub bounds: PathBuf,
    /// Its files are to be hard links where they can.
    pub links: bool,
}

/// Returns, for each load, the stamp of each item's copy.
pub fn fill(draft: &Draft, loads: &[Load], reporter: &dyn Reporter) -> Result<Vec<Vec<Stamp>>, Fault> {
    let stamps: Vec<Vec<OnceLock<Stamp>>> = loads.iter().map(|load| vec![OnceLock::new(); load.items.len()]).collect();
    let all =
        loads.iter().zip(&stamps).flat_map(|(load, stamps)| load.items.iter().zip(stamps).map(move |it| (load, it)));
    let (folders, rest): (Vec<_>, Vec<_>) = all.partition(|(_, (item, _))| item.stat.is_dir());
    let mut crew =
        CopyPool { draft, reporter, started: Instant::now(), done: 0, total: folders.len() * 2 + rest.len() };
    let mut steps = || {
        crew.each(&folders, |(load, (item, _))| load.aside.join(&item.rel).make_dirs(0o700).map_err(load.fault(item)))?;
        crew.each(&rest, |(load, (item, stamp))| {
            load.copy(item).map(|it| _ = stamp.set(it)).map_err(load.fault(item))
        })?;
        crew.each(&folders, |(load, (item, _))| load.finish_folder(item).map_err(load.fault(item)))
    };
    let done = steps();
    if crew.started.elapsed() > QUIET_FOR {
        reporter.progress(crew.total, crew.total);
    }
    let settled = |stamps: Vec<OnceLock<Stamp>>| stamps.into_iter().map(|it| it.into_inner().unwrap_or(Stamp::FOLDER));
    done.map(|()| stamps.into_iter().map(|stamps| settled(stamps).collect()).collect())
}

struct CopyPool<'a> {
    draft: &'a Draft,
    reporter: &'a dyn Reporter,
    started: Instant,
    done: usize,
    total: usize,
}

impl CopyPool<'_> {
    /// Stops at the first fault, or at an interrupt.
    fn each<T: Sync>(&mut self, tasks: &[T], work: impl Fn(&T) -> Result<(), Fault> + Sync) -> Result<(), Fault> {
        let threads = std::thread::available_parallelism().map_or(2, usize::from).min(8).min(tasks.len().div_ceil(FEW));
        let done = AtomicUsize::new(0);
        let failure = OnceLock::new();
        // Each thread starts far from the others, so that they seldom wait for the same folder.
        let batches: Vec<_> = tasks.chunks(FEW).map(|batch| (batch, OnceLock::new())).collect();
        let run = |thread: usize| {
            let (before, after) = batches.split_at(batches.len() * thread / threads);
            let mine = after.iter().chain(before.iter().rev()).filter(|(_, taken)| taken.set(()).is_ok());
            for task in mine.flat_map(|(batch, _)| *batch).take_while(|_| failure.get().is_none()) {
                work(task).unwrap_or_else(|fault| drop(failure.set(fault)));
                done.fetch_add(1, Relaxed);
            }
        };
        std::thread::scope(|scope| {
            let (alive, ended) = mpsc::channel::<()>();
            for (thread, alive) in std::iter::repeat_n(alive, threads).enumerate() {
                if let Err(cause) = std::thread::Builder::new().spawn_scoped(scope, move || (run(thread), drop(alive)))
                {
                    let _ = failure.set(fault(&self.draft.top)(cause));
                }
            }
            while ended.recv_timeout(Duration::from_millis(50)) == Err(mpsc::RecvTimeoutError::Timeout) {
                if self.draft.is_interrupted() {
                    let _ = failure.set(fault(&self.draft.top)(Errno::INTR.into()));
                } else if self.started.elapsed() > QUIET_FOR {
                    self.reporter.progress((self.done + done.load(Relaxed)).min(self.total - 1), self.total);
                }
            }
        });
        self.done += tasks.len();
        failure.into_inner().map_or(Ok(()), Err)
    }
}

impl Load {
    fn fault(&self, item: &Item) -> impl Fn(io::Error) -> Fault {
        move |cause| fault(&self.source.join(&item.rel))(cause)
    }

    fn copy(&self, item: &Item) -> io::Result<Stamp> {
        let from = self.source.join(&item.rel);
        let to = self.aside.join(&item.rel);
        let rel = files::join(&self.rel, &item.rel);
        if item.stat.is_symlink() {
            to.symlink(&self.link_target(&from, &rel)?)?;
            to.at(|dir, name| Ok(fs::utimensat(dir, name, &times(&item.stat), AtFlags::SYMLINK_NOFOLLOW)?))?;
            return Ok(Stamp::of(&to.stat()?));
        }
        let mut source = from.open(OFlags::RDONLY | OFlags::NONBLOCK, 0)?;
        let syntax =
            Syntax::of(&rel, |folder| self.is_virtualenv(folder)).filter(|_| item.stat.size <= repoint::LARGEST_FILE);
        let rewriter = self.rewriter.as_ref().filter(|_| item.stat.size <= dotenv::LARGEST && dotenv::is_dotenv(&rel));
        let repointed = match (rewriter, syntax) {
            (Some(rewriter), _) => rewriter.rewrite(&rel, &from.read()?),
            (None, Some(syntax)) => self.repointer.text(&from.read()?, syntax),
            (None, None) => None,
        };
        let is_database = sqlite::may_be_database(&item.stat) && sqlite::is_database(&from.read_only());
        if self.links && !is_database && repointed.is_none() && to.link_from(&source).is_ok() {
            return Ok(Stamp::of_linked(&item.stat));
        }
        let mut copy = to.open(OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY, 0o600)?;
        match &repointed {
            Some(text) => copy.write_all(text)?,
            None if is_database => sqlite::copy_whole(&from.read_only(), &copy)?,
            None if item.stat.size >= LARGE => files::copy_content(&source, &copy, item.stat.size)?,
            // This shares the blocks where the disk can.
            None if io::copy(&mut (&mut source).take(item.stat.size), &mut copy)? == item.stat.size => {}
            None => return fail(Errno::AGAIN),
        }
        // With its old time, Python would take the bytecode that names main for that of the new text.
        set_owner_and_mode(&copy, &item.stat)?;
        if repointed.is_none() {
            fs::futimens(&copy, &times(&item.stat))?;
        }
        Ok(Stamp::of(&Stat::of(&copy)?))
    }

    fn finish_folder(&self, item: &Item) -> io::Result<()> {
        // Another thread may still have to pass through it, and the top must be writable to be renamed.
        let mode = item.stat.mode | if files::bytes(&item.rel).is_empty() { 0o700 } else { 0o500 };
        let folder = self.aside.join(&item.rel).open(OFlags::RDONLY | OFlags::DIRECTORY, 0)?;
        set_owner_and_mode(&folder, &Stat { mode, ..item.stat })?;
        Ok(fs::futimens(&folder, &times(&item.stat))?)
    }

    fn is_virtualenv(&self, folder: &Path) -> bool {
        files::within(folder, &self.rel).is_some_and(|within| is_virtualenv(&self.source.join(within)))
            || is_virtualenv(&self.worktree.join(folder))
    }

    fn link_target(&self, link: &RootedPath, rel: &Path) -> io::Result<PathBuf> {
        let target = link.read_link()?;
        let absolute = files::normalize(&link.path().with_file_name("").join(&target));
        // The interpreter may lie in main without being inherited.
        let is_interpreter = rel.file_name().is_some_and(|name| files::bytes(name).starts_with(b"python"))
            && Syntax::of(rel, |folder| self.is_virtualenv(folder)).is_some();
        Ok(match target.is_relative() && absolute.starts_with(&self.bounds) {
            true => target,
            false if is_interpreter => absolute,
            false => self.repointer.path(&absolute),
        })
    }
}

fn times(stat: &Stat) -> Timestamps {
    Timestamps { last_access: timespec(stat.atime), last_modification: timespec(stat.mtime) }
}

fn set_owner_and_mode(file: &File, like: &Stat) -> io::Result<()> {
    if namespace::OWN_IDS.0 == 0 && (like.uid, like.gid) != *namespace::OWN_IDS {
        // In a container, root cannot give a file to every user.
        let _ = fs::fchown(file, Some(Uid::from_raw(like.uid)), Some(Gid::from_raw(like.gid)));
    }
    fs::fchmod(file, Mode::from_raw_mode(like.mode))?;
    Ok(())
}
