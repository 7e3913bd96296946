//! Editable installs of this project in a Python outside it. One worker's `pip install -e .` there would make
//! everyone import that worker's code, so the Python's packages and scripts become private.

use super::python::Search;
use crate::error::Result;
use crate::repo::{Repo, Worktree};
use crate::sys::stat::stamp_of;
use crate::sys::{Stat, files};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const CACHE: &str = "editable-installs.json";
const DIRECT_URL: &str = "direct_url.json";
const LARGEST_FILE: u64 = 4 << 20;

#[derive(Debug, Default)]
pub struct Found {
    /// The folders to make private.
    pub folders: Vec<OsString>,
    /// Those of them that hold nothing but one package's files.
    lone: Vec<PathBuf>,
}

impl Found {
    /// pip uninstalls by renaming a folder that holds nothing else, and a mount point cannot be renamed.
    /// Call it inside the guard, where the file that it adds is private.
    pub fn keep_in_place(&self) {
        for folder in &self.lone {
            let _ = File::create_new(folder.join(".treeguard-keep"));
        }
    }
}

/// Looks on behalf of a command, whose `program` may be the path of an environment's own.
pub fn look(repo: &Repo, worktree: &Worktree, program: Option<&Path>) -> Result<Found> {
    let mut search = Search::from_environment();
    search.bins.extend(program.and_then(Path::parent).map(Path::to_owned));
    let checkouts: Vec<_> =
        repo.worktrees()?.into_iter().map(|worktree| worktree.path).chain(repo.main.clone()).collect();
    Ok(find(&search, &worktree.state_dir().join(CACHE), &checkouts))
}

fn find(search: &Search, cache: &Path, checkouts: &[PathBuf]) -> Found {
    let in_project = |path: &Path| checkouts.iter().any(|top| path.starts_with(top));
    let mut cache = Cache::load(cache);
    let mut folders = Vec::new();
    for sites in search.pythons() {
        // pip removes the old install from one site and may put the new one in another, so all of them count.
        if sites.iter().any(|site| cache.targets(&site.packages).iter().any(|target| in_project(target))) {
            folders.extend(sites.into_iter().flat_map(|site| [site.packages, site.scripts]));
        }
    }
    cache.save();
    folders.retain(|folder| {
        rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
            && !in_project(folder)
            && !checkouts.iter().any(|top| top.starts_with(folder))
    });
    folders.sort();
    folders.dedup();
    let records = if folders.is_empty() { Vec::new() } else { cache.records() };
    let lone =
        folders.iter().filter(|folder| records.iter().any(|record| lists_all(record, folder))).cloned().collect();
    Found { folders: folders.into_iter().map(Into::into).collect(), lone }
}

fn lists_all(record: &[u8], folder: &Path) -> bool {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut names = names.filter(|name| name != "__pycache__").peekable();
    names.peek().is_some() && names.all(|name| memchr::memmem::find(record, files::bytes(&name)).is_some())
}

/// What the editable installs of one folder of packages point at.
#[derive(Serialize, Deserialize)]
struct Finding {
    packages: OsString,
    /// It holds while these files, and the folder itself, keep their stamps.
    sources: Vec<(OsString, u64)>,
    targets: Vec<OsString>,
}

struct Cache<'a> {
    file: &'a Path,
    findings: Vec<Finding>,
    changed: bool,
}

impl<'a> Cache<'a> {
    fn load(file: &'a Path) -> Self {
        let text = files::read_limited(file, LARGEST_FILE).unwrap_or_default();
        Self { file, findings: serde_json::from_slice(&text).unwrap_or_default(), changed: false }
    }

    fn targets(&mut self, packages: &Path) -> Vec<PathBuf> {
        let holds = |finding: &Finding| {
            finding.packages == packages
                && finding.sources.iter().all(|(file, stamp)| stamp_of(file.as_ref()) == *stamp)
        };
        let index = self.findings.iter().position(holds).unwrap_or_else(|| {
            self.findings.retain(|finding| finding.packages != packages);
            self.findings.push(Finding::read(packages));
            self.changed = true;
            self.findings.len() - 1
        });
        self.findings[index].targets.iter().map(|target| files::resolve(target.as_ref())).collect()
    }

    /// The lists of files of the packages that were installed from a source tree.
    fn records(&self) -> Vec<Vec<u8>> {
        let sources = self.findings.iter().flat_map(|finding| &finding.sources).map(|(file, _)| Path::new(file));
        let records = sources.filter(|file| file.ends_with(DIRECT_URL)).map(|file| file.with_file_name("RECORD"));
        records.filter_map(|record| files::read_limited(&record, LARGEST_FILE).ok()).collect()
    }

    /// Without the cache the next start is slower, and no less right.
    fn save(&self) {
        if self.changed
            && let Ok(text) = serde_json::to_vec(&self.findings)
        {
            let _ = self.file.parent().map(files::make_private_dir);
            let _ = files::replace(self.file, &text, 0o600);
        }
    }
}

impl Finding {
    fn read(packages: &Path) -> Self {
        // No file has the stamp 2, so one that may still change unseen is read again next time.
        let source = |stat: Stat, file: &Path| (file.into(), if stat.is_settled() { stat.stamp() } else { 2 });
        let sources = Stat::of_path(packages).map(|stat| source(stat, packages)).into_iter().collect();
        let mut finding = Self { packages: packages.into(), sources, targets: Vec::new() };
        // Python cannot import from a folder that cannot be read either.
        for entry in files::children(packages).unwrap_or_default() {
            let Some((file, parse)) = record(entry) else { continue };
            let Ok(stat) = Stat::of_path(&file) else { continue };
            finding.sources.push(source(stat, &file));
            let targets = parse(&files::read_limited(&file, LARGEST_FILE).unwrap_or_default());
            finding.targets.extend(targets.into_iter().map(|target| packages.join(target).into()));
        }
        finding
    }
}

type Parser = fn(&[u8]) -> Vec<PathBuf>;

/// The file in which this entry of a site may name a source tree, and how to read it.
fn record(entry: PathBuf) -> Option<(PathBuf, Parser)> {
    let name = files::bytes(entry.file_name()?);
    let is_finder = name.starts_with(b"_") && memchr::memmem::find(name, b"editable").is_some();
    match entry.extension().and_then(OsStr::to_str)? {
        "pth" | "egg-link" => Some((entry, path_lines)),
        "py" if is_finder => Some((entry, quoted_paths)),
        "dist-info" => Some((entry.join(DIRECT_URL), direct_url)),
        _ => None,
    }
}

fn path_lines(text: &[u8]) -> Vec<PathBuf> {
    let paths = |line: &[u8]| match line.trim_ascii() {
        [] | [b'#', ..] | b"." => Vec::new(),
        code if code.starts_with(b"import ") || code.starts_with(b"import\t") => quoted_paths(code),
        path => vec![files::path(path).to_owned()],
    };
    text.split(|&byte| byte == b'\n').flat_map(paths).collect()
}

/// The absolute paths among the strings of Python code.
fn quoted_paths(code: &[u8]) -> Vec<PathBuf> {
    let string_at = |quote: usize| {
        let rest = &code[quote + 1..];
        let string = &rest[..memchr::memchr2(code[quote], b'\n', rest)?];
        (string.len() > 1 && string[0] == b'/').then(|| files::path(string).to_owned())
    };
    memchr::memchr2_iter(b'\'', b'"', code).filter_map(string_at).collect()
}

/// The record that installers keep of a package's origin (PEP 610).
fn direct_url(text: &[u8]) -> Vec<PathBuf> {
    let record: serde_json::Value = serde_json::from_slice(text).unwrap_or_default();
    let url = record["url"].as_str().filter(|_| record["dir_info"]["editable"] == true);
    let path = url.and_then(|url| url.strip_prefix("file://")).map(|rest| rest.trim_start_matches("localhost"));
    let decode = |path| files::path(&percent_encoding::percent_decode_str(path).collect::<Vec<_>>()).to_owned();
    path.map(decode).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::super::put;
    use super::*;

    struct Machine {
        top: PathBuf,
        _scratch: tempfile::TempDir,
    }

    impl Machine {
        fn new() -> Self {
            let scratch = tempfile::tempdir().unwrap();
            let top = scratch.path().canonicalize().unwrap();
            put(&top.join("env/bin/python3"), "");
            Self { top, _scratch: scratch }
        }

        fn install(&self, name: &str, content: &str) {
            let content = content.replace("TOP", self.top.to_str().unwrap());
            put(&self.top.join("env/lib/python3.13/site-packages").join(name), &content);
        }

        fn private(&self, checkout: &str) -> Vec<PathBuf> {
            let search = Search { path: vec![self.top.join("env/bin")], ..Search::default() };
            let found = find(&search, &self.top.join("cache"), &[self.top.join(checkout)]);
            found.folders.iter().map(|folder| Path::new(folder).strip_prefix(&self.top).unwrap().to_owned()).collect()
        }
    }

    #[test]
    fn every_kind_of_editable_install_is_found() {
        for (name, content) in [
            ("__editable__.app-1.pth", "# note\r\nTOP/my café/src\r\n"),
            ("easy-install.pth", "../../../../my café"),
            ("app.pth", "import sys; sys.path.append(\"TOP/my café\")"),
            ("app.egg-link", "TOP/my café\n."),
            ("__editable___app_1_finder.py", "# it's generated\nMAPPING = {'app': 'TOP/my café/app'}"),
            ("app-1.dist-info/direct_url.json", r#"{"url":"file://TOP/my%20caf%C3%A9","dir_info":{"editable":true}}"#),
        ] {
            let machine = Machine::new();
            machine.install(name, content);
            assert_eq!(machine.private("my café"), ["env/bin", "env/lib/python3.13/site-packages"].map(Path::new));
            assert!(machine.private("my").is_empty(), "{name} counts for another project");
            assert!(machine.private("").is_empty(), "an environment in the checkout is inherited, not private");
        }
    }

    #[test]
    fn a_plain_install_is_left_alone() {
        let machine = Machine::new();
        machine.install("app-1.dist-info/direct_url.json", r#"{"url":"file://TOP/main","dir_info":{}}"#);
        machine.install("b-1.dist-info/direct_url.json", "[not JSON");
        machine.install("app.py", "BUILT_IN = 'TOP/main'");
        assert!(machine.private("main").is_empty());
    }

    #[test]
    fn the_cache_is_reused_until_a_file_changes() {
        let machine = Machine::new();
        let cache = machine.top.join("cache");
        machine.install("easy-install.pth", "TOP/else");
        std::thread::sleep(std::time::Duration::from_millis(40));
        assert!(machine.private("main").is_empty());
        let written = stamp_of(&cache);
        assert!(machine.private("main").is_empty());
        assert!(written != 0 && stamp_of(&cache) == written);
        machine.install("easy-install.pth", "TOP/main");
        assert_eq!(machine.private("main").len(), 2);
        fs::write(&cache, "damaged").unwrap();
        assert_eq!(machine.private("main").len(), 2);
    }
}
