//! How the main checkout differs from its `HEAD`, at one moment.

use crate::error::{Context, Error, Result};
use crate::policy::{Options, Settings};
use crate::repo::config::Config;
use crate::repo::{Git, Repo};
use crate::sys::{Stat, files};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A larger file is known by its size and time, not by its content.
const LARGEST_HASHED: u64 = 8 << 20;

/// What a scan looks at, and from when on.
pub struct Scope<'a> {
    repo: &'a Repo,
    pub main: &'a Path,
    pub since: SystemTime,
    /// Within main: the worktrees and the `share` folders, which workers are meant to change.
    left_out: Vec<PathBuf>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub head: Head,
    pub files: BTreeMap<Name, File>,
    /// The outermost ignored paths, and the repositories within this one. Their insides are judged by their times.
    pub ignored: BTreeSet<Name>,
    pub nested: BTreeSet<Name>,
    /// Each key with a hash of its values, which may be secret.
    pub config: BTreeSet<(String, u64)>,
    pub hooks: BTreeMap<Name, String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Head {
    pub branch: Option<String>,
    pub commit: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct File {
    /// The first of the two letters of `git status --short`.
    index: char,
    /// `None` if it is missing.
    pub content: Option<String>,
}

/// A path within main. It is stored in hex, since a key in JSON must be UTF-8.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(pub PathBuf);

impl<'a> Scope<'a> {
    pub fn of(repo: &'a Repo, since: Timestamp) -> Result<Self> {
        let main = main_of(repo)?;
        let worktrees = repo.worktrees()?.into_iter();
        let mut left_out: Vec<_> = worktrees.filter_map(|tree| Some(files::within(&tree.path, main)?.into())).collect();
        left_out.extend(Settings::load(repo, &Options::default())?.share);
        Ok(Self { repo, main, since: since.try_into().context("the baseline has no valid time")?, left_out })
    }

    pub fn on_disk(&self, path: &Path) -> PathBuf {
        files::within(path, Path::new(".git")).map_or_else(|| self.main.join(path), |rel| self.repo.common.join(rel))
    }

    pub fn leaves_out(&self, path: &Path) -> bool {
        self.left_out.iter().any(|folder| files::within(path, folder).is_some())
    }

    /// Whether workers come and go in this folder, which is no leak.
    pub fn is_home_to_workers(&self, path: &Path) -> bool {
        files::bytes(path).ends_with(b"worktrees") || self.left_out.iter().any(|it| files::within(it, path).is_some())
    }

    /// A program can set a file's other times back, but not its ctime. A new hard link moves that too, though.
    pub fn is_touched(&self, stat: &Stat) -> bool {
        stat.ctime >= self.since && (stat.is_dir() || stat.links == 1 || stat.mtime >= self.since || self.is_new(stat))
    }

    pub fn is_new(&self, stat: &Stat) -> bool {
        SystemTime::UNIX_EPOCH + std::time::Duration::from_nanos(stat.identity.birth) >= self.since
    }
}

pub fn main_of(repo: &Repo) -> Result<&Path> {
    repo.main.as_deref().ok_or_else(|| {
        Error::new("this repository has no main checkout to scan")
            .hint("`treeguard log --escapes` shows what was blocked")
    })
}

impl Listing {
    /// Also returns git's warnings, which name the folders that it could not read.
    pub fn take(scope: &Scope) -> Result<(Self, Vec<String>)> {
        let mut listing = Self { head: Head::of(scope.main)?, ..Self::default() };
        let git =
            Git::at(scope.main).args(["-c", "core.fsmonitor=false", "status", "--porcelain", "-z", "--no-renames"]);
        let status = git.args(["--untracked-files=all", "--ignored=matching", "--ignore-submodules=none"]).output()?;
        let remarks = String::from_utf8_lossy(&status.stderr);
        if !status.status.success() {
            return Err(Error::new(format!("git cannot list the main checkout: {}", remarks.trim())));
        }
        for entry in status.stdout.split(|&byte| byte == 0) {
            if let [index, _, b' ', path @ ..] = entry {
                listing.add(scope, *index as char, Name(files::path(path.strip_suffix(b"/").unwrap_or(path)).into()));
            }
        }
        for hook in files::children(&scope.repo.common.join("hooks")).context("cannot read the hooks")? {
            let name = Name(Path::new(".git/hooks").join(hook.file_name().unwrap_or_default()));
            listing.hooks.extend(fingerprint(&hook).map(|content| (name, content)));
        }
        let config = Config::read(&scope.repo.common.join("config")).context("cannot read git's config")?;
        for (key, values) in config.values().into_iter().filter(|(key, _)| !is_set_by_workers(key)) {
            let values = values.into_iter().flat_map(|value| value.unwrap_or_default().into_iter().chain([0]));
            listing.config.insert((String::from_utf8_lossy(&key).into(), files::stable_hash(&Vec::from_iter(values))));
        }
        Ok((listing, remarks.lines().map(String::from).collect()))
    }

    fn add(&mut self, scope: &Scope, index: char, name: Name) {
        let path = scope.on_disk(&name);
        if scope.leaves_out(&name) {
        } else if index == '!' {
            self.ignored.insert(name);
        } else if !path.is_symlink() && path.join(".git").exists() {
            self.nested.insert(name);
        } else {
            self.files.entry(name).or_insert_with(|| File { index, content: fingerprint(&path) });
        }
    }

    /// A listing is taken a moment after its baseline's time. This takes out what may have changed in between,
    /// so that a scan reports it.
    pub fn wind_back(&mut self, scope: &Scope) {
        let is_old = |name: &Name| {
            let path = scope.on_disk(name);
            path.ancestors().find_map(|at| Stat::of_path(at).ok()).is_some_and(|stat| !scope.is_touched(&stat))
        };
        self.files.retain(|name, _| is_old(name));
        self.hooks.retain(|name, _| is_old(name));
        self.ignored.retain(|name| {
            !scope.is_home_to_workers(name)
                && Stat::of_path(&scope.on_disk(name)).is_ok_and(|stat| !scope.is_new(&stat))
        });
    }
}

impl Head {
    fn of(main: &Path) -> Result<Self> {
        let ask = |args: [&str; 4]| -> Result<_> {
            let answer = Git::at(main).args(args).output()?;
            Ok(answer.status.success().then(|| String::from_utf8_lossy(&answer.stdout).trim_end().to_owned()))
        };
        let branch = ask(["symbolic-ref", "-q", "--no-short", "HEAD"])?;
        let branch = branch.map(|name: String| name.strip_prefix("refs/heads/").unwrap_or(&name).to_owned());
        Ok(Self { branch, commit: ask(["rev-parse", "-q", "--verify", "HEAD"])? })
    }
}

impl File {
    pub fn is_staged(&self) -> bool {
        !matches!(self.index, ' ' | '?')
    }

    pub fn is_new(&self) -> bool {
        matches!(self.index, 'A' | '?')
    }
}

/// The guard lets these through to the shared config.
fn is_set_by_workers(key: &[u8]) -> bool {
    key.starts_with(b"branch.") || key == b"extensions.worktreeconfig"
}

/// Text that changes with the file's mode or content. `None` if there is no such file.
pub fn fingerprint(path: &Path) -> Option<String> {
    let stat = Stat::of_path(path).ok().filter(|stat| !stat.is_dir())?;
    let content = if stat.is_symlink() {
        fs::read_link(path).ok().map(|target| files::bytes(&target).to_vec())
    } else {
        (stat.is_file() && stat.size <= LARGEST_HASHED)
            .then(|| files::read_limited(path, LARGEST_HASHED).ok())
            .flatten()
    };
    let by_time = || Timestamp::try_from(stat.mtime).unwrap_or_default().to_string();
    let content = content.map_or_else(by_time, files::hashed_name);
    Some(format!("{:o} {} {content}", stat.kind.as_raw_mode() | stat.mode, stat.size))
}

impl Deref for Name {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        to.serialize_str(&hex::encode(files::bytes(&self.0)))
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        let bytes = hex::decode(String::deserialize(from)?).map_err(serde::de::Error::custom)?;
        Ok(Self(files::path(&bytes).into()))
    }
}
