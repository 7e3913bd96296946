//! Which mounts a guard has, and in which order they are made.

use super::mount_helper::{MountHelper, Step, WHOLE};
use super::protocol::SOCKET;
use crate::error::{Context, Error, Result};
use crate::policy::{Area, DotGit};
use crate::sys::{Identity, RootedPath, Stat, files, namespace};
use crate::view::{Server, WorkerView};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

pub struct Mounts {
    helper: MountHelper,
    stage: PathBuf,
    /// The real folder that each FUSE mount covers. A mount goes when its folder is removed.
    covered: HashMap<PathBuf, Identity>,
}

/// Finds an empty folder outside the repository. Each namespace mounts its own files there.
pub fn stage(view: &WorkerView) -> Result<PathBuf> {
    let uid = rustix::process::geteuid().as_raw();
    let usable = |base: PathBuf| {
        let stage = base.canonicalize().ok()?.join(format!("treeguard-{uid}"));
        view.areas().current().locate(&stage).is_none().then_some(())?;
        files::make_private_dir(&stage).ok()?;
        Stat::of_path(&stage).is_ok_and(|found| found.is_dir() && found.uid == uid).then_some(stage)
    };
    // /tmp comes first since a runtime folder goes at logout, while agents run on.
    let bases = ["/tmp".into()]
        .into_iter()
        .chain(["XDG_RUNTIME_DIR", "TMPDIR"].iter().filter_map(std::env::var_os))
        .chain(["/dev/shm".into()]);
    bases.map(PathBuf::from).find_map(usable).ok_or_else(|| {
        Error::new("there is no folder for the guard's mount points")
            .hint("set XDG_RUNTIME_DIR to a writable folder outside the repository")
    })
}

impl Mounts {
    pub fn new(helper: MountHelper, stage: PathBuf) -> Self {
        Self { helper, stage, covered: HashMap::new() }
    }

    pub fn helper(&self) -> &MountHelper {
        &self.helper
    }

    pub fn true_main(&self) -> PathBuf {
        self.stage.join("main")
    }

    /// Makes all the mounts of a new guard.
    pub fn build(&mut self, server: &Server) -> Result<()> {
        let view = server.view();
        // Real folders are put aside first, since the FUSE mounts cover their paths.
        self.bind(&view.worktree().state_dir().join(SOCKET), &self.stage.join(SOCKET))?;
        if let Some(main) = &view.areas().main().map(|main| main.path()) {
            let mut source = main.clone();
            if !view.hidden().is_empty() {
                view.areas().add_true_main(&self.true_main());
                source = self.stage.join(WHOLE).join(server.add_root(&self.true_main()).context("cannot show main")?);
            }
            self.bind(&source, &self.true_main())?;
            self.helper.run(&Step::ReadOnly(self.true_main()))?;
        }
        must_show_nothing_hidden(view)?;
        let real = real_folders(view)?;
        let aside: Vec<_> = (0..real.len()).map(|index| self.stage.join(format!("real-{index}"))).collect();
        for ((from, _), aside) in real.iter().zip(&aside) {
            self.bind(from, aside)?;
        }
        let native = view.settings().native_worktree.then(|| self.stage.join("worktree"));
        if let Some(aside) = &native {
            self.bind(&view.worktree().path, aside)?;
        }
        self.cover(server, native.as_deref())?;
        for ((_, places), aside) in real.iter().zip(&aside) {
            for place in places {
                self.bind(aside, place)?;
            }
        }
        Ok(())
    }

    /// Has the kernel learn the worktree in the background, so that the first `git status` finds it cached.
    pub fn warm_up(&self, view: &WorkerView) {
        if !view.settings().native_worktree {
            let _ = self.helper.run(&Step::Walk(view.worktree().path.clone()));
        }
    }

    /// A number that changes when a mount comes or goes, as when its folder is removed outside, or when one should.
    pub fn fingerprint(&self, view: &WorkerView) -> Option<u64> {
        let mut mounts = namespace::mounts(&self.helper.pid().to_string()).ok()?;
        // Each command puts these over other tools' folders for itself.
        mounts.retain(|mount| mount.source != Path::new(namespace::COVER));
        let mounts = Vec::from_iter(mounts.iter().map(|mount| (&mount.point, mount.device)));
        let shared = Vec::from_iter(view.settings().share.iter().map(|rel| view.shows_shared(rel)));
        Some(files::fingerprint_of((mounts, shared)))
    }

    /// Covers the worktrees and private folders that have appeared since.
    pub fn update(&mut self, server: &Server) -> Result<()> {
        self.cover(server, None)
    }

    fn cover(&mut self, server: &Server, native: Option<&Path>) -> Result<()> {
        let areas = server.view().areas().current();
        self.covered.retain(|path, identity| Stat::of_path(path).is_ok_and(|found| found.identity == *identity));
        for (top, area, _) in areas.iter() {
            let Some(found) = Stat::of_path(top).ok().filter(|_| *area != Area::TrueMain) else { continue };
            let on_real_disk =
                |outer: &PathBuf| server.view().settings().native_worktree && *outer == server.view().worktree().path;
            let outer = top.ancestors().find_map(|outer| self.covered.get_key_value(outer)).map(|(outer, _)| outer);
            // The view tells nested areas apart by itself. Only the worktree always has its own mount.
            if outer.is_some_and(|outer| outer == top || (*area != Area::Worktree && !on_real_disk(outer))) {
                continue;
            }
            let made = match native.filter(|_| *area == Area::Worktree) {
                Some(aside) => self.bind(aside, top).and_then(|()| self.pin_gitfile(top)),
                None => server
                    .add_root(top)
                    .context(format_args!("cannot show {}", top.display()))
                    .and_then(|root| self.bind(&self.stage.join(WHOLE).join(root), top)),
            };
            match made {
                Ok(()) => drop(self.covered.insert(top.clone(), found.identity)),
                Err(_) if *area == Area::OtherWorktree && !top.exists() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn pin_gitfile(&self, worktree: &Path) -> Result<()> {
        let gitfile = worktree.join(".git");
        // A mount would follow git-annex's symlink, and cover the worktree's git folder.
        if gitfile.is_symlink() {
            return Ok(());
        }
        self.bind(&gitfile, &gitfile)?;
        self.helper.run(&Step::ReadOnly(gitfile)).map(drop)
    }

    fn bind(&self, from: &Path, to: &Path) -> Result<()> {
        self.helper.run(&Step::Bind(from.to_owned(), to.to_owned())).map(drop)
    }
}

/// The guard can hide nothing in a folder that stays on the real disk.
fn must_show_nothing_hidden(view: &WorkerView) -> Result<()> {
    let settings = view.settings();
    let areas = view.areas();
    let native = settings.native_folders();
    let shared = areas.main().into_iter().flat_map(|main| settings.share.iter().map(move |rel| (main, rel)));
    for (top, rel) in native.iter().map(|rel| (areas.worktree(), rel)).chain(shared) {
        let itself = view.hidden().covers(rel).then(|| rel.clone());
        if let Some(file) = itself.or_else(|| view.hidden().find_in(&top.join(rel), rel)) {
            return Err(Error::new(format!(
                "{} cannot be hidden, since it stays on the real disk",
                top.join(file).path().display()
            ))
            .hint("move it away, or go without --native, `native` or `share` for its folder"));
        }
    }
    Ok(())
}

/// Each `share` and `native` folder, with the paths at which it shows.
fn real_folders(view: &WorkerView) -> Result<Vec<(PathBuf, Vec<PathBuf>)>> {
    let settings = view.settings();
    let worktree = &view.worktree().path;
    let prepare = |top: &Path, rel: &Path, key: &str| {
        let path = top.join(rel);
        let step = format!("cannot use {} as a `{key}` folder", path.display());
        let made = RootedPath::root(top)
            .and_then(|top| top.join(rel).make_dirs(0o755).map(|()| top.join(rel).is_dir()))
            .context(&step)?;
        if !made
            || view.areas().current().any_under(&path)
            || view.areas().current().locate(&path).is_none_or(|(.., within)| within != rel)
        {
            return Err(Error::new(step)
                .hint("name a real folder, not a file or a symlink, that neither holds a worktree nor lies in one"));
        }
        Ok(path)
    };
    let mut folders = Vec::new();
    if let Some(main) = &view.repo().main {
        for rel in &settings.share {
            let real = prepare(main, rel, "share")?;
            let in_worktree = view.shows_shared(rel).then(|| prepare(worktree, rel, "share")).transpose()?;
            folders.push((real.clone(), [real].into_iter().chain(in_worktree).collect()));
        }
    }
    for rel in &settings.share_in_git {
        let real = prepare(&view.repo().common, rel, "share")?;
        let pinned = (settings.dot_git == DotGit::Directory).then(|| worktree.join(".git").join(rel));
        folders.push((real.clone(), [real].into_iter().chain(pinned).collect()));
    }
    for rel in settings.native.iter().filter(|_| !settings.native_worktree) {
        let real = prepare(worktree, rel, "native")?;
        folders.push((real.clone(), vec![real]));
    }
    Ok(folders)
}
