//! One row for each tool. `scripts/tools/check` tries a row with the real tool, and `docs/agents.md` lists it.

use super::workaround::Workaround::{self, Hide, Own, Private, Set, SetInside, Unset, Warn, Write};
use super::{Row, Site, arguments_of, has_any, ssh, stores};
use crate::sys::process::variable;
use crate::sys::{files, namespace};
use crate::tools::path_in;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const CROSSES: &str = "this command can hand its work to a server outside the guard, whose writes are neither contained \
    nor logged; `treeguard scan` finds them";

pub const ROWS: &[Row] = &[
    Row::new("sccache", sccache),
    Row::new("gradle", gradle),
    Row::new("bazel", bazel),
    // A relative path, so that each project has its own, and git ignores it as it does the usual one.
    Row::new("nx", |site| {
        if site.has_file(&["nx.json", "lerna.json"]) {
            vec![Set("NX_WORKSPACE_DATA_DIRECTORY", format!(".nx/workspace-data/{}", site.id()).into())]
        } else {
            Vec::new()
        }
    }),
    Row::new("turbo", turbo),
    Row::new("watchman", watchman),
    Row::new("prettierd", prettierd),
    Row { address_file: Some(".eslint_d"), ..Row::new("eslint_d", eslint_d) },
    Row::new("podman", podman),
    Row::new("tmux", tmux),
    Row::new("docker", |site| {
        let clients = ["docker", "docker-compose", "systemd-run", "screen", "zellij"];
        warn_if(arguments_of(&clients, &site.words[..site.words.len().min(1)]).is_some())
    }),
    // Its service keeps its lock and its jobs among the user's settings, so a guard cannot have its own.
    Row::new("claude", |_| vec![Set("CLAUDE_CODE_DISABLE_AGENT_VIEW", "1".into())]),
    Row::new("codex", codex),
    Row::new("opencode", opencode),
    Row::new("cline", |site| {
        vec![Set("CLINE_HUB_PORT", port(site, 8)), SetInside("CLINE_HUB_DISCOVERY_PATH", "cline-hub.json")]
    }),
    Row::new("kilo", |_| vec![Set("KILO_NO_DAEMON", "1".into())]),
    Row::new("stores", |site| {
        stores::environment(site.repo, site.worktree, site.dir)
            .into_iter()
            .map(|(name, value)| Set(name, value))
            .collect()
    }),
    Row { own_copies: ssh::files_to_cover, ..Row::new("ssh", |_| Vec::new()) },
];

fn warn_if(crosses: bool) -> Vec<Workaround> {
    crosses.then_some(Warn(CROSSES)).into_iter().collect()
}

fn port(site: &Site, offset: u16) -> OsString {
    site.port.saturating_add(offset).to_string().into()
}

fn in_home(rel: &str) -> Option<PathBuf> {
    Some(env::home_dir()?.join(rel))
}

/// What a variable holds, and then `more`.
fn appended(name: &'static str, separator: &str, more: OsString) -> Workaround {
    Set(name, Vec::from_iter(variable(name).into_iter().chain([more])).join(separator.as_ref()))
}

fn quoted(word: &[u8]) -> Vec<u8> {
    shlex::bytes::try_quote(word).unwrap_or_default().into_owned()
}

/// Older versions know only the port.
fn sccache(site: &Site) -> Vec<Workaround> {
    vec![SetInside("SCCACHE_SERVER_UDS", "sccache.sock"), Set("SCCACHE_SERVER_PORT", port(site, 9))]
}

fn gradle(site: &Site) -> Vec<Workaround> {
    let option = [b"-Dorg.gradle.daemon.registry.base=", &*quoted(files::bytes(&site.cache("gradle")))].concat();
    vec![appended("GRADLE_OPTS", " ", files::path(&option).into())]
}

fn bazel(site: &Site) -> Vec<Workaround> {
    if !site.has_file(&["MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel"]) {
        return Vec::new();
    }
    let file = site.cache("bazelrc");
    let line = [b"startup --output_user_root=", &*quoted(files::bytes(&site.cache("bazel"))), b"\n"].concat();
    vec![Write(file.clone(), line), appended("BAZELRC", ",", file.into())]
}

fn turbo(site: &Site) -> Vec<Workaround> {
    let names = ["turbod".into(), format!("turbod-{}", rustix::process::getuid().as_raw())];
    let is_used = site.has_file(&["turbo.json", "turbo.jsonc"]);
    names.into_iter().filter(|_| is_used).map(|name| Own(env::temp_dir().join(name))).collect()
}

/// Where its state lies depends on how it was built. Its own client ignores `WATCHMAN_SOCK`.
fn watchman(site: &Site) -> Vec<Workaround> {
    let user = || variable("USER").or_else(|| variable("LOGNAME")).or_else(uzers::get_current_username);
    let Some((program, mut name)) =
        site.program("watchman").and_then(|program| program.canonicalize().ok().zip(user()))
    else {
        return Vec::new();
    };
    name.push("-state");
    let built_in = program.ancestors().nth(2).map(|prefix| prefix.join("var/run/watchman")).filter(|dir| dir.is_dir());
    let state = path_in("XDG_STATE_HOME").or_else(|| in_home(".local/state")).map(|dir| dir.join("watchman"));
    let folders = [Some(env::temp_dir()), built_in, state].into_iter().flatten();
    folders.map(|folder| Own(folder.join(&name))).chain([Unset("WATCHMAN_SOCK")]).collect()
}

fn prettierd(site: &Site) -> Vec<Workaround> {
    let base = || path_in("XDG_RUNTIME_DIR").or_else(|| path_in("TMPDIR")).or_else(env::home_dir);
    site.program("prettierd").and_then(|_| base()).map(|base| Own(base.join(".prettierd"))).into_iter().collect()
}

/// The address lies in ESLint's package: the project's, or else the one that came with `eslint_d`.
fn eslint_d(site: &Site) -> Vec<Workaround> {
    let program = site.program("eslint_d").and_then(|program| program.canonicalize().ok());
    let is_apart = |path: &&PathBuf| !path.starts_with(site.repo.home()) && !path.starts_with(&site.worktree.path);
    let folders = program.iter().filter(is_apart).flat_map(|program| program.ancestors());
    folders.filter_map(|dir| dir.join("node_modules/eslint").canonicalize().ok()).take(1).map(Private).collect()
}

/// Rootless podman would start its lasting helper in the guard's user namespace, which has only one user.
fn podman(site: &Site) -> Vec<Workaround> {
    if namespace::is_root() || site.program("podman").is_none() {
        return Vec::new();
    }
    let uid = rustix::process::getuid().as_raw();
    let usual = Some(PathBuf::from(format!("/run/user/{uid}"))).filter(|dir| dir.is_dir());
    let running = match path_in("XDG_RUNTIME_DIR").or(usual) {
        Some(dir) => ["libpod", "containers"].map(|name| dir.join(name)),
        None => ["podman-run", "containers-user"].map(|name| env::temp_dir().join(format!("{name}-{uid}"))),
    };
    let stored = path_in("XDG_DATA_HOME").or_else(|| in_home(".local/share")).map(|dir| dir.join("containers"));
    let warning = arguments_of(&["podman"], site.words)
        .map(|_| Warn("rootless podman cannot work inside a guard, so its state is hidden here; run it outside"));
    running.into_iter().chain(stored).map(Hide).chain(warning).collect()
}

fn tmux(site: &Site) -> Vec<Workaround> {
    let warning = warn_if(arguments_of(&["tmux"], site.words).is_some_and(names_tmux_socket));
    [Unset("TMUX"), Unset("TMUX_PANE"), SetInside("TMUX_TMPDIR", "")].into_iter().chain(warning).collect()
}

/// Only tmux's own options count: its commands have a `-S` of their own.
fn names_tmux_socket(args: &[OsString]) -> bool {
    let mut args = args.iter().map(|word| word.to_string_lossy());
    while let Some(option) = args.next().filter(|word| word.starts_with('-')) {
        match option.find(['S', 'L', 'f', 'c', 'T']).map(|at| &option[at..]) {
            Some(rest) if rest.starts_with('S') => return true,
            Some(rest) if rest.len() == 1 => drop(args.next()),
            _ => {}
        }
    }
    false
}

/// While the variable is set, even to nothing, interactive Codex neither starts nor joins its daemon. `codex agents`
/// and the like want one all the same, and must find none.
fn codex(_: &Site) -> Vec<Workaround> {
    const EXECUTOR: &str = "CODEX_EXEC_SERVER_URL";
    let home = path_in("CODEX_HOME").or_else(|| in_home(".codex")).and_then(|home| Path::canonicalize(&home).ok());
    let folders = home.iter().flat_map(|home| ["app-server-control", "app-server-daemon"].map(|name| home.join(name)));
    folders.map(Hide).chain([Set(EXECUTOR, variable(EXECUTOR).unwrap_or_default())]).collect()
}

/// Version 1 has a shared server only if it is told of one. Version 2 always has, and is known by that service's files.
fn opencode(site: &Site) -> Vec<Workaround> {
    let folder = |name, usual| path_in(name).or_else(|| in_home(usual)).map(|dir| dir.join("opencode"));
    let state = folder("XDG_STATE_HOME", ".local/state");
    let config = folder("XDG_CONFIG_HOME", ".config");
    let has_service = state.iter().chain(&config).any(|folder| folder.join("service.json").exists());
    let crosses =
        |args| has_any(args, &["attach", "--attach", "--server"]) || (has_service && !has_any(args, &["--standalone"]));
    let warning = warn_if(arguments_of(&["opencode", "opencode2"], site.words).is_some_and(crosses));
    state.filter(|_| has_service).map(Own).into_iter().chain(warning).collect()
}
