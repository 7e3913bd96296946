//! A guard's life: it is on duty until the last process has left, lingers, and then retires.

use super::linger::{Lingering, Next, Shape};
use super::warnings;
use crate::error::{Error, Result};
use crate::guard::host_command::Runner;
use crate::guard::last_start::note_start;
use crate::guard::members::Members;
use crate::guard::mount_helper::Step;
use crate::guard::mounts::Mounts;
use crate::guard::protocol::{Info, JoinRequest, Request};
use crate::policy::Area;
use crate::sys::{RootedPath, process};
use crate::view::{Server, WriterLock};
use parking_lot::Mutex;
use rustix::process::Pid;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Notify;

pub struct Guard {
    server: Server,
    start: Start,
    /// Told when a process leaves, or when the repository's worktrees may have changed.
    news: Arc<Notify>,
    /// `None` once the guard has retired.
    duty: Mutex<Option<Duty>>,
}

/// What was settled when the guard started.
pub struct Start {
    pub socket: RootedPath,
    /// Only in a guard of the main checkout.
    pub runner: Option<Runner>,
    /// That of the FUSE mounts.
    pub device: u64,
    /// That of whoever started the guard. The guard's own is zero, since it applies each caller's.
    pub umask: u32,
    pub linger: Duration,
    pub policy: Vec<(String, u64)>,
    /// What is not guarded in this repository, a line for each.
    pub warnings: Vec<String>,
}

/// What the guard gives up when it retires.
pub struct Duty {
    pub mounts: Mounts,
    pub members: Members,
    pub namespaces: Vec<OwnedFd>,
    /// It lasts until `unmount`, even with nothing inside.
    pub stays: bool,
    /// As the first command found it. `None` until then, and if that cannot be told.
    pub shape: Option<Shape>,
    pub has_admitted: bool,
    pub lingering: Option<Lingering>,
    pub _layer: WriterLock,
}

impl Guard {
    pub fn new(server: Server, start: Start, news: Arc<Notify>, duty: Duty) -> Self {
        Self { server, start, news, duty: Mutex::new(Some(duty)) }
    }

    pub fn server(&self) -> &Server {
        &self.server
    }

    pub fn umask(&self) -> u32 {
        self.start.umask
    }

    pub fn runner(&self) -> Option<&Runner> {
        self.start.runner.as_ref()
    }

    /// Whether a process runs in a sandbox of its own within the guard.
    pub fn is_sandboxed(&self, pid: Pid) -> bool {
        let helper = self.if_on_duty(None, |duty| duty.mounts.helper().pid());
        !helper.is_some_and(|helper| process::are_confined_alike(pid, helper))
    }

    pub async fn has_news(&self) {
        self.news.notified().await;
    }

    /// Catches up with the world, and then does the work for a request. `None` if the guard lingers or has retired.
    pub fn if_on_duty<T>(&self, request: Option<&Request>, work: impl FnOnce(&mut Duty) -> T) -> Option<T> {
        let mut slot = self.duty.lock();
        let duty = slot.as_mut()?;
        if self.server.view().areas().is_gone() {
            tracing::info!("the worktree was removed or moved");
            self.cut_off(duty);
            std::process::exit(0);
        }
        if duty.lingering.is_none() && !duty.stays && !duty.members.any() {
            self.finish();
            duty.lingering = Some(Lingering::from_now(self.start.linger));
            self.news.notify_one();
        }
        match duty.lingering.as_ref().map(|lingering| lingering.next(request)) {
            None => {}
            Some(Next::Stay) if duty.shape.is_some() => return None,
            Some(Next::Resume(fingerprint)) if self.resume(duty, fingerprint) => duty.lingering = None,
            Some(_) => {
                self.retire(slot.take()?);
                return None;
            }
        }
        if let Err(error) = self.cover_new_areas(duty) {
            tracing::error!("{error}");
        }
        Some(work(duty))
    }

    /// How long it may sleep if there is no news. `None` once it has retired.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.duty.lock().as_ref()?.lingering.as_ref().map_or(Duration::MAX, Lingering::time_left))
    }

    /// `None` where lingering would keep no cache warm.
    fn shape(&self, duty: &Duty, fingerprint: u64, warnings: Vec<String>) -> Option<Shape> {
        let view = self.server.view();
        let mounts = duty.mounts.fingerprint(view).filter(|_| !view.settings().native_worktree)?;
        Some(Shape { fingerprint, mounts, private: self.private_folders(), warnings })
    }

    fn resume(&self, duty: &Duty, fingerprint: u64) -> bool {
        let view = self.server.view();
        duty.shape.is_some()
            && duty.shape == self.shape(duty, fingerprint, warnings::of(view))
            && self.server.fs().resume()
            && note_start(view.worktree(), view.worker()).is_ok()
    }

    fn cover_new_areas(&self, duty: &mut Duty) -> Result<()> {
        self.server.fs().rescan()?;
        duty.mounts.update(&self.server)
    }

    /// Lets a command in. `pidfds` stand for its process.
    pub fn admit(&self, duty: &mut Duty, request: &JoinRequest, pidfds: Vec<OwnedFd>) -> Result<()> {
        if let Some(flag) = self.info(duty).conflict(&request.options) {
            return Err(Error::new(format!("this worker's guard is running with another {flag}"))
                .hint("leave the option out to join it, or end it first with `treeguard unmount`"));
        }
        for folder in &request.also_private {
            self.server.view().areas().add_private(Path::new(folder))?;
        }
        // A worktree that cannot be covered stops the command, rather than stay open to it.
        self.cover_new_areas(duty)?;
        for pidfd in pidfds {
            duty.members.watch(pidfd);
        }
        duty.stays |= request.stay;
        if !std::mem::replace(&mut duty.has_admitted, true) {
            duty.shape = request.fingerprint.and_then(|it| self.shape(duty, it, self.start.warnings.clone()));
            duty.mounts.warm_up(self.server.view());
        }
        Ok(())
    }

    fn private_folders(&self) -> Vec<OsString> {
        let view = self.server.view();
        let areas = view.areas().current();
        let found = areas.iter().filter(|(_, area, _)| *area == Area::PrivateFolder).map(|(top, ..)| top);
        let mut private: Vec<OsString> = found.chain(&view.settings().private).map(Into::into).collect();
        private.sort();
        private.dedup();
        private
    }

    pub fn info(&self, duty: &mut Duty) -> Info {
        let view = self.server.view();
        let settings = self.server.view().settings();
        Info {
            worker: view.worker().to_owned(),
            worktree: view.worktree().clone(),
            pid: std::process::id(),
            mounted: duty.stays,
            occupied: duty.members.any(),
            protocol: crate::guard::protocol::PROTOCOL,
            lost_events: view.log().lost(),
            on_escape: settings.on_escape,
            dot_git: settings.dot_git,
            could_be_directory: view.shape().could_be_directory,
            native: settings.native_worktree,
            private: self.private_folders(),
            true_main: view.areas().main().map(|_| duty.mounts.true_main().into()),
            warnings: self.start.warnings.clone(),
            device: self.start.device,
            policy: self.start.policy.clone(),
            escapes: view.log().escapes(),
            removed: view.log().removed(),
        }
    }

    /// Leaves everything on disk as if no guard ran. A command that wants the history waits for this.
    fn finish(&self) {
        if let Some(tracker) = self.server.view().tracker() {
            tracker.seal_all();
        }
        self.server.view().finish();
    }

    /// Hands the worktree over to the next guard. The namespace goes with the last process in it.
    fn retire(&self, duty: Duty) {
        let _ = self.start.socket.unlink();
        let _ = duty.mounts.helper().run(&Step::Dismiss);
        self.news.notify_one();
    }

    /// Stops serving, whatever runs inside. The caller must then exit, upon which every call in the guard fails.
    pub fn cut_off(&self, duty: &Duty) {
        let _ = self.start.socket.unlink();
        self.server.fs().stop();
        let _ = duty.mounts.helper().run(&Step::LocksReleased);
    }

    pub fn end(&self) -> ! {
        let duty = self.duty.lock();
        if let Some(duty) = duty.as_ref() {
            self.cut_off(duty);
        }
        std::process::exit(0)
    }
}
