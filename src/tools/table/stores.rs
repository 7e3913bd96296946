//! pnpm and uv hard-link packages from a store in the user's home, and no hard link crosses into a mount.
//! pnpm would then start a new store in the project, and uv would warn at each install.

use crate::inherit::lockfiles::project_folders;
use crate::repo::{Repo, Worktree};
use crate::sys::files;
use crate::tools::{config_files, path_in};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// pnpm reads this up to version 10. npm warns of it, so it is set only in projects that use pnpm.
const OLD_PNPM: &str = "npm_config_store_dir";
const NEW_PNPM: &str = "pnpm_config_store_dir";
const UV: &str = "UV_LINK_MODE";

/// The variables for a command that starts in `dir`. Whatever the user has configured stays in force.
pub fn environment(repo: &Repo, worktree: &Worktree, dir: &Path) -> Vec<(&'static str, OsString)> {
    let Some(home) = env::home_dir().filter(|_| !worktree.is_main()) else { return Vec::new() };
    let mut folders: Vec<_> =
        dir.ancestors().take_while(|dir| dir.starts_with(&worktree.path)).map(Into::into).collect();
    folders.extend(project_folders(&worktree.path).into_iter().map(|rel| files::join(&worktree.path, &rel)));
    let variables = env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value))).collect();
    Setup { worktree: &worktree.path, main: repo.main.as_deref(), home, folders, variables }.environment()
}

struct Setup<'a> {
    worktree: &'a Path,
    main: Option<&'a Path>,
    home: PathBuf,
    /// The worktree's folders that may hold a project, the nearest first.
    folders: Vec<PathBuf>,
    variables: Vec<(String, OsString)>,
}

impl Setup<'_> {
    fn environment(&self) -> Vec<(&'static str, OsString)> {
        let project = self.folders.iter().find(|folder| uses_pnpm(folder));
        let top = project.map_or(self.worktree, |project| project);
        let config = self.variable("XDG_CONFIG_HOME").unwrap_or_else(|| self.home.join(".config"));
        let of_workspace = || store_dir(&top.join("pnpm-workspace.yaml"));

        let configured = self.variable(NEW_PNPM).or_else(of_workspace);
        let configured = configured.or_else(|| store_dir(&config.join("pnpm/config.yaml")));
        let mut variables = Vec::from_iter(self.store(configured, top).map(|store| (NEW_PNPM, store)));
        if project.is_some() {
            let user = self.variable("npm_config_userconfig").unwrap_or_else(|| self.home.join(".npmrc"));
            let rc_files = [top.join(".npmrc")].into_iter().chain(self.in_main(&top.join(".npmrc")));
            let mut rc_files = rc_files.chain([user, config.join("pnpm/rc")]);
            let configured = self.variable(OLD_PNPM).or_else(of_workspace);
            let configured =
                configured.or_else(|| rc_files.find_map(|file| config_files::ini(&file, "store-dir").map(Into::into)));
            variables.extend(self.store(configured, top).map(|store| (OLD_PNPM, store)));
        }

        let of_project =
            self.folders.iter().flat_map(|folder| ["uv.toml", "pyproject.toml"].map(|name| folder.join(name)));
        let mut uv_files =
            of_project.chain([config.join("uv/uv.toml"), "/etc/uv/uv.toml".into()]).chain(path_in("UV_CONFIG_FILE"));
        if self.variable(UV).is_none() && uv_files.all(|file| !sets_link_mode(&file)) {
            variables.push((UV, "copy".into()));
        }
        variables
    }

    /// The store that pnpm would use outside. `None` if it finds that by itself.
    fn store(&self, configured: Option<PathBuf>, project: &Path) -> Option<OsString> {
        if let Some(configured) = configured {
            // pnpm treats a store under `~` as it does its default, and gives it up if it cannot link from there.
            return Some(self.home.join(configured.strip_prefix("~").ok()?).into());
        }
        // pnpm refuses to add to packages that came from another store.
        let record = project.join("node_modules/.modules.yaml");
        let used = store_dir(&record).or_else(|| store_dir(&self.in_main(&record)?));
        let used = used.filter(|versioned| versioned.is_dir()).and_then(|versioned| Some(versioned.parent()?.into()));
        let data = self.variable("XDG_DATA_HOME").unwrap_or_else(|| self.home.join(".local/share"));
        used.or_else(|| Some(self.variable("PNPM_HOME").unwrap_or(data.join("pnpm")).join("store").into()))
    }

    /// npm and pnpm take a variable's name in either case.
    fn variable(&self, name: &str) -> Option<PathBuf> {
        let found = self.variables.iter().find(|(set, value)| set.eq_ignore_ascii_case(name) && !value.is_empty());
        found.map(|(_, value)| value.into())
    }

    fn in_main(&self, path: &Path) -> Option<PathBuf> {
        Some(self.main?.join(path.strip_prefix(self.worktree).ok()?))
    }
}

fn uses_pnpm(folder: &Path) -> bool {
    let manager = || config_files::json(&folder.join("package.json"), "packageManager");
    ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|name| folder.join(name).exists())
        || manager().is_some_and(|manager| manager.starts_with("pnpm@"))
}

fn store_dir(file: &Path) -> Option<PathBuf> {
    config_files::yaml(file, "storeDir").map(Into::into)
}

fn sets_link_mode(file: &Path) -> bool {
    let table: &[&str] = if file.ends_with("pyproject.toml") { &["tool", "uv"] } else { &[] };
    [&["link-mode"][..], &["pip", "link-mode"]]
        .iter()
        .any(|keys| config_files::toml(file, &[table, keys].concat()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::put;

    const LOCK: (&str, &str) = ("wt/web/pnpm-lock.yaml", "");

    /// The values for old pnpm, new pnpm and uv, with `-` for one that is left alone.
    fn values(files: &[(&str, &str)], variables: &[(&str, &str)]) -> [String; 3] {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path();
        let name = scratch.path().to_str().unwrap();
        for (path, text) in files {
            put(&top.join(path), &text.replace("TOP", name));
        }
        let setup = Setup {
            worktree: &top.join("wt"),
            main: Some(&top.join("main")),
            home: top.join("home"),
            folders: vec![top.join("wt"), top.join("wt/web")],
            variables: variables.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        };
        let set = setup.environment();
        [OLD_PNPM, NEW_PNPM, UV].map(|wanted| {
            let value = set.iter().find(|(set, _)| *set == wanted);
            value.map_or("-".into(), |(_, value)| value.to_str().unwrap().replace(name, "TOP"))
        })
    }

    #[test]
    fn npm_hears_of_the_store_only_where_pnpm_is_used() {
        let usual = "TOP/home/.local/share/pnpm/store";
        assert_eq!(values(&[("wt/package.json", r#"{"packageManager":"yarn@4"}"#)], &[]), ["-", usual, "copy"]);
        assert_eq!(values(&[("wt/package.json", r#"{"a":1,"packageManager":"pnpm@9"}"#)], &[])[0], usual);
        assert_eq!(values(&[LOCK], &[("PNPM_HOME", "/pnpm")]), ["/pnpm/store", "/pnpm/store", "copy"]);
    }

    #[test]
    fn the_store_of_inherited_packages_is_kept() {
        for record in ["layoutVersion: 5\nstoreDir: TOP/disk/v10\n", "{\n  \"storeDir\": \"TOP/disk/v10\",\n}"] {
            let files = [LOCK, ("disk/v10/index", ""), ("main/web/node_modules/.modules.yaml", record)];
            assert_eq!(values(&files, &[])[..2], ["TOP/disk", "TOP/disk"]);
        }
    }

    #[test]
    fn what_the_user_configured_stays_in_force() {
        assert_eq!(values(&[LOCK, ("home/.npmrc", "store-dir = /mine\r\n")], &[])[0], "-");
        assert_eq!(values(&[LOCK, ("home/.config/pnpm/rc", ";store-dir=/x\nstore-dir=~/s")], &[])[0], "TOP/home/s");
        assert_eq!(values(&[("wt/pnpm-workspace.yaml", "storeDir: /mine # ours")], &[])[..2], ["-", "-"]);
        assert_eq!(values(&[("wt/pyproject.toml", "[tool.uv]\nlink-mode = 'symlink'")], &[])[2], "-");
        let variables = [("NPM_CONFIG_STORE_DIR", "/a"), (NEW_PNPM, "/b"), (UV, "clone")];
        assert_eq!(values(&[LOCK], &variables), ["-", "-", "-"]);
    }
}
