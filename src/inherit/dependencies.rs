//! What package managers leave in their folders: which is a cache, and which shows that an install has ended.

use super::manifest::Stamp;
use crate::sys::{RootedPath, files};
use memchr::memmem;
use rustix::fs::OFlags;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

const NODE: &[&str] =
    &["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"];
const PYTHON: &[&str] = &["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "requirements.txt"];
/// Each folder of dependencies, with the lockfiles that may lie beside it.
pub const KINDS: [(&str, &[&str]); 5] = [
    ("node_modules", NODE),
    (".venv", PYTHON),
    ("venv", PYTHON),
    ("vendor", &["composer.lock", "Gemfile.lock"]),
    ("deps", &["mix.lock"]),
];
/// npm, pnpm, Yarn 1, later Yarn and Composer each write one of these last.
const MARKERS: [&str; 5] =
    [".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", "composer/installed.json"];
/// What a new virtual environment has before anything is installed.
const SEEDS: [&str; 3] = ["pip-", "setuptools-", "wheel-"];

pub fn has_dependency_name(path: &Path) -> bool {
    KINDS.iter().any(|(name, _)| path.ends_with(name))
}

pub fn is_virtualenv(folder: &RootedPath) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").is_dir()
}

pub fn is_dependencies(folder: &RootedPath) -> bool {
    has_dependency_name(&folder.path()) || is_virtualenv(folder)
}

/// A hash of each lockfile that lies beside `root` in a checkout. `folder` is what `root` is or leads to.
pub fn lockfiles(checkout: &Path, root: &Path, folder: &RootedPath) -> BTreeMap<String, u64> {
    let by_name = KINDS.iter().find(|(name, _)| root.ends_with(name)).map(|(_, lockfiles)| *lockfiles);
    let names = by_name.or_else(|| is_virtualenv(folder).then_some(PYTHON)).unwrap_or_default();
    let hash = |name: &&str| {
        let content = files::read_limited(&checkout.join(root).with_file_name(name), 64 << 20).ok()?;
        Some((name.to_string(), files::stable_hash(&content)))
    };
    names.iter().filter_map(hash).collect()
}

/// With main's, a build tool would take the worker's sources for built and checked, or hand them to main's server.
pub fn is_build_state(rel: &Path) -> bool {
    let path = files::bytes(rel);
    let is_at_top = |name: &[u8]| path.strip_suffix(name).is_some_and(|above| above.ends_with(b"node_modules/"));
    path.ends_with(b".tsbuildinfo")
        || rel.ends_with(".eslint_d")
        || [&b".cache"[..], b".tmp", b".vite", b".vite-temp"].into_iter().any(is_at_top)
}

/// What merely running the code writes, and which so is no change.
pub fn is_cache(rel: &Path) -> bool {
    let name = rel.file_name().map_or(&b""[..], files::bytes);
    // The first `pnpm run` in a copy writes the last of these again, since it holds the times of main's files.
    is_build_state(rel)
        || name == b"__pycache__"
        || name.ends_with(b".pyc")
        || name.starts_with(b".pnpm-workspace-state")
}

/// The first `uv run` in a copy installs the project itself again. These are its files and its record's folder, by their
/// paths in the environment, but for any that has been edited since.
pub fn reinstalled_by_uv(folder: &RootedPath) -> Vec<PathBuf> {
    const ONE_INSTALL: Duration = Duration::from_secs(1);
    let mut paths = Vec::new();
    for record in package_records(folder) {
        let (Some(info), Ok(written)) = (record.parent(), record.stat()) else { continue };
        let says = |name: &str, words: &[u8]| info.join(name).read().is_ok_and(|it| memmem::find(&it, words).is_some());
        if !says("direct_url.json", b"\"editable\":true") || !says("INSTALLER", b"uv") {
            continue;
        }
        let within = |path: PathBuf| Some(files::within(&files::normalize(&path), &folder.path())?.to_owned());
        let is_as_installed =
            |rel: &PathBuf| folder.join(rel).stat().is_ok_and(|it| it.ctime <= written.ctime + ONE_INSTALL);
        let text = record.read().unwrap_or_default();
        let listed = text.split(|&byte| byte == b'\n').filter_map(|row| row.split(|&byte| byte == b',').next());
        let listed = listed.filter_map(|name| within(info.path().with_file_name(files::path(name))));
        paths
            .extend(listed.filter(|rel| !folder.join(rel).is_dir()).filter(is_as_installed).chain(within(info.path())));
    }
    paths
}

/// A number that each install changes. It is 0 where no package manager has left its mark.
pub fn install_stamp(folder: &RootedPath) -> u64 {
    let sum = |marks: Vec<RootedPath>| {
        let stamps = marks.iter().filter_map(|mark| mark.stat().ok()).map(|stat| Stamp::of_linked(&stat).bits());
        stamps.fold(0, u64::wrapping_add)
    };
    match sum(MARKERS.iter().map(|marker| folder.join(marker)).chain(package_records(folder)).collect()) {
        0 => sum(packages_of_bun(folder)),
        stamp => stamp,
    }
}

/// Bun leaves no mark, so the `package.json` of each package stands for one.
fn packages_of_bun(folder: &RootedPath) -> Vec<RootedPath> {
    let has_lockfile = |dir: RootedPath| dir.join("bun.lock").exists() || dir.join("bun.lockb").exists();
    if !folder.path().ends_with("node_modules") || !folder.parent().is_some_and(has_lockfile) {
        return Vec::new();
    }
    let mut marks = Vec::new();
    for entry in folder.list().unwrap_or_default() {
        let place = folder.join(&entry.name);
        match files::bytes(&entry.name) {
            [b'@', ..] => marks.extend(place.list().unwrap_or_default().iter().map(|it| place.join(&it.name))),
            [b'.', ..] => {}
            _ => marks.push(place),
        }
    }
    // With its isolated linker, each is a symlink that names the version.
    marks.into_iter().map(|package| if package.is_dir() { package.join("package.json") } else { package }).collect()
}

/// As `install_stamp`, and it also changes when a package comes or goes in some other way.
pub fn contents_stamp(folder: &RootedPath, root: &Path) -> u64 {
    let entries =
        site_packages(folder).into_iter().chain([folder.clone()]).flat_map(|dir| dir.list().unwrap_or_default());
    let hashes = entries
        .filter(|entry| !is_cache(&root.join(&entry.name)) && entry.name != ".lock")
        .map(|entry| files::stable_hash(&[files::bytes(&entry.name), &entry.inode.to_le_bytes()].concat()));
    hashes.fold(install_stamp(folder), u64::wrapping_add)
}

/// Whether it looks as it does once an install has ended.
pub fn is_finished(folder: &RootedPath) -> bool {
    if !is_virtualenv(folder) {
        return install_stamp(folder) != 0;
    }
    let is_seed = |record: &RootedPath| {
        let package = record.path().parent().and_then(|info| Some(info.file_name()?.to_str()?.to_owned()));
        package.is_some_and(|package| SEEDS.iter().any(|seed| package.starts_with(seed)))
    };
    // uv holds this lock while it installs.
    let lock = folder.join(".lock").open(OFlags::RDONLY | OFlags::NONBLOCK, 0);
    let records = package_records(folder);
    records.iter().all(RootedPath::exists)
        && !records.iter().all(is_seed)
        && !lock.is_ok_and(|it| it.try_lock_shared().is_err())
}

fn site_packages(folder: &RootedPath) -> Vec<RootedPath> {
    let pythons = if is_virtualenv(folder) { folder.join("lib").list().unwrap_or_default() } else { Vec::new() };
    pythons.iter().map(|python| folder.join("lib").join(&python.name).join("site-packages")).collect()
}

/// The `RECORD` of each Python package, which pip writes last.
fn package_records(folder: &RootedPath) -> Vec<RootedPath> {
    let records = |site: RootedPath| {
        let infos =
            site.list().unwrap_or_default().into_iter().filter(|it| files::bytes(&it.name).ends_with(b".dist-info"));
        infos.map(move |info| site.join(info.name).join("RECORD"))
    };
    site_packages(folder).into_iter().flat_map(records).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn build_state_is_known_only_where_tools_put_it() {
        for path in ["node_modules/.cache", "a/node_modules/.vite", "node_modules/x/tsconfig.tsbuildinfo"] {
            assert!(is_build_state(Path::new(path)), "{path}");
        }
        for path in ["node_modules/x/.cache", "data/.tmp", "node_modules/.bin", "node_modules/a.cache"] {
            assert!(!is_build_state(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn a_virtual_environment_is_finished_only_when_its_packages_are() {
        let dir = tempfile::tempdir().unwrap();
        let venv = RootedPath::root(dir.path()).unwrap();
        let site = venv.join("lib/python3.13/site-packages");
        let put =
            |file: RootedPath| file.parent().unwrap().make_dirs(0o755).and_then(|()| file.replace(b"", 0o644)).unwrap();
        for item in [venv.join("pyvenv.cfg"), venv.join(".lock"), site.join("pip-1.dist-info/RECORD")] {
            put(item);
        }
        let seeded = install_stamp(&venv);
        let contents = contents_stamp(&venv, Path::new(".venv"));
        put(site.join("__pycache__/a.pyc"));
        assert!(!is_finished(&venv) && contents_stamp(&venv, Path::new(".venv")) == contents);
        put(site.join("app-1.dist-info/METADATA"));
        assert!(!is_finished(&venv));
        put(site.join("app-1.dist-info/RECORD"));
        assert!(is_finished(&venv) && install_stamp(&venv) != seeded);
        let installer = venv.join(".lock").open(OFlags::RDONLY, 0).unwrap();
        installer.lock().unwrap();
        assert!(!is_finished(&venv));
    }
}
