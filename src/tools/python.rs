//! Where each Python on `PATH` keeps its packages and scripts. The layout tells, and is far quicker than asking.

use super::path_in;
use crate::sys::files;
use std::env;
use std::fs;
use std::path::{Path, PathBuf};

/// One place that `pip install` can write to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Site {
    pub packages: PathBuf,
    pub scripts: PathBuf,
}

/// Where to look.
#[derive(Debug, Default)]
pub struct Search {
    pub path: Vec<PathBuf>,
    /// Folders of programs that count whatever `PATH` says.
    pub bins: Vec<PathBuf>,
    pub user_base: Option<PathBuf>,
}

impl Search {
    pub fn from_environment() -> Self {
        let active = ["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"].into_iter().filter_map(path_in);
        Self {
            path: env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
            bins: active.map(|prefix| prefix.join("bin")).collect(),
            user_base: path_in("PYTHONUSERBASE").or_else(|| Some(env::home_dir()?.join(".local"))),
        }
    }

    /// For each Python, the sites that it imports from.
    pub fn pythons(&self) -> Vec<Vec<Site>> {
        let mut programs = Vec::new();
        for name in ["python3", "python"] {
            for bin in self.path.iter().filter(|bin| bin.join(name).is_file()) {
                // A version manager chooses by the folder, and may pass on to the system's Python: all count.
                let Some(versions) = managed_versions(bin) else {
                    programs.push(bin.join(name));
                    break;
                };
                programs.extend(versions.iter().map(|prefix| prefix.join("bin").join(name)));
            }
            programs.extend(self.bins.iter().map(|bin| bin.join(name)));
        }
        let mut installations: Vec<_> = programs.iter().filter_map(|program| Installation::of(program)).collect();
        installations.sort();
        installations.dedup();
        installations.iter().map(|installation| self.sites(installation)).collect()
    }

    fn sites(&self, Installation { venv, base, library }: &Installation) -> Vec<Site> {
        let mut prefixes: Vec<&Path> = venv.iter().map(|prefix| &**prefix).collect();
        if let Some(base) = base {
            // A distribution keeps /usr for its own packages.
            prefixes.push(if base == Path::new("/usr") { "/usr/local".as_ref() } else { base });
            prefixes.extend(self.user_base.as_deref());
        }
        prefixes.into_iter().flat_map(|prefix| sites_in(prefix, library.as_deref())).collect()
    }
}

/// The Pythons behind a folder of shims of pyenv, asdf or mise.
fn managed_versions(bin: &Path) -> Option<Vec<PathBuf>> {
    let root = bin.parent().filter(|_| bin.ends_with("shims"))?;
    Some(
        ["versions", "installs/python"]
            .iter()
            .flat_map(|folder| files::children(&root.join(folder)).unwrap_or_default())
            .collect(),
    )
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Installation {
    venv: Option<PathBuf>,
    /// The interpreter's own prefix, unless a virtual environment shuts it out.
    base: Option<PathBuf>,
    /// Its folder in `lib`, such as `python3.13`, if its name tells.
    library: Option<String>,
}

impl Installation {
    fn of(program: &Path) -> Option<Self> {
        let real = program.canonicalize().ok()?;
        let prefix_of = |program: &Path| program.parent()?.parent()?.canonicalize().ok();
        let name = real.file_name()?.to_str().filter(|name| name.starts_with("python3."));
        let library = name.map(String::from);
        let venv = prefix_of(program).and_then(|venv| Some((fs::read_to_string(venv.join("pyvenv.cfg")).ok()?, venv)));
        let Some((config, venv)) = venv else { return Some(Self { venv: None, base: prefix_of(&real), library }) };
        let value = |key: &str| {
            let mut pairs = config.lines().filter_map(|line| line.split_once('='));
            pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
        };
        let open = value("include-system-site-packages").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let base = value("home").filter(|_| open).and_then(|bin| prefix_of(&Path::new(bin).join("python")));
        Some(Self { venv: Some(venv), base, library })
    }
}

fn sites_in(prefix: &Path, library: Option<&str>) -> Vec<Site> {
    let libraries = ["lib", "lib64"].iter().flat_map(|lib| {
        let lib = prefix.join(lib);
        let is_python = |folder: &PathBuf| folder.file_name().is_some_and(|name| files::bytes(name).starts_with(b"py"));
        library.map_or_else(
            || files::children(&lib).into_iter().flatten().filter(is_python).collect(),
            |name| vec![lib.join(name)],
        )
    });
    let folders = libraries.flat_map(|library| ["site-packages", "dist-packages"].map(|name| library.join(name)));
    let mut folders: Vec<_> = folders.filter(|path| path.is_dir()).map(|path| files::resolve(&path)).collect();
    folders.sort();
    folders.dedup();
    folders.into_iter().map(|packages| Site { packages, scripts: files::resolve(&prefix.join("bin")) }).collect()
}

#[cfg(test)]
mod tests {
    use super::super::put;
    use super::*;
    use std::os::unix::fs::symlink;

    /// Makes a prefix whose `python3` is its own, or else a link to that of `base`.
    fn install(prefix: &Path, base: Option<&Path>) -> Site {
        let site = Site { packages: prefix.join("lib/python3.13/site-packages"), scripts: prefix.join("bin") };
        fs::create_dir_all(&site.packages).unwrap();
        put(&prefix.join("bin/python3.13"), "");
        symlink(base.unwrap_or(prefix).join("bin/python3.13"), prefix.join("bin/python3")).unwrap();
        site
    }

    #[test]
    fn each_layout_gives_the_sites_that_python_imports_from() {
        let top = tempfile::tempdir().unwrap();
        let at = |rel: &str| top.path().canonicalize().unwrap().join(rel);
        let pythons = |path: &[&str]| {
            Search { path: path.iter().map(|bin| at(bin)).collect(), bins: vec![], user_base: Some(at("user")) }
                .pythons()
        };
        let user = install(&at("user"), None);
        let conda = install(&at("conda"), None);
        fs::create_dir_all(at("user/lib/python3.9/site-packages")).unwrap();
        assert_eq!(pythons(&["missing", "conda/bin"]), [[conda.clone(), user.clone()]]);

        let venv = install(&at("venv"), Some(&at("conda")));
        symlink("lib", at("venv/lib64")).unwrap();
        let config = format!("home = {}\ninclude-system-site-packages = ", at("conda/bin").display());
        put(&at("venv/pyvenv.cfg"), &format!("{config}false"));
        assert_eq!(pythons(&["venv/bin", "conda/bin"]), [[venv.clone()]]);
        put(&at("venv/pyvenv.cfg"), &format!("{config}true"));
        assert_eq!(pythons(&["venv/bin"]), [[venv, conda.clone(), user.clone()]]);

        let managed = install(&at("pyenv/versions/3.13.6"), None);
        put(&at("pyenv/shims/python3"), "#!/bin/sh");
        assert_eq!(pythons(&["pyenv/shims", "conda/bin"]), [[conda, user.clone()], [managed, user]]);
    }
}
