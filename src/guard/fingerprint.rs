//! All that a guard takes from the command that starts it. One that lingers serves only a command with the same.

use super::JoinRequest;
use crate::error::Result;
use crate::policy::{self, Settings};
use crate::repo::Repo;
use crate::sys::{files, stat};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;

/// The variables that the guard reads, or the git that it runs.
const VARIABLES: [&str; 6] = ["GIT_", "HOME", "PATH", "TMPDIR", "TREEGUARD_", "XDG_"];
/// The lines of `/proc/self/status` that a child inherits.
const RIGHTS: [&str; 7] = ["Umask:", "Gid:", "Groups:", "Cap", "NoNewPrivs:", "Seccomp", "Cpus_allowed:"];

/// A number that changes with any of it.
pub fn fingerprint(repo: &Repo, request: &JoinRequest) -> Result<u64> {
    let is_read = |name: &[u8]| VARIABLES.iter().any(|start| name.starts_with(start.as_bytes()));
    let mut variables = BTreeMap::from_iter(std::env::vars_os().filter(|(name, _)| is_read(name.as_bytes())));
    variables.remove(std::ffi::OsStr::new(super::STEP_NAME));
    let status = fs::read("/proc/self/status").unwrap_or_default();
    let is_a_right = |line: &&[u8]| RIGHTS.iter().any(|name| line.starts_with(name.as_bytes()));
    let rights = Vec::from_iter(status.split(|&byte| byte == b'\n').filter(is_a_right));
    let confinement = ["cgroup", "limits", "attr/current", "mountinfo"]
        .map(|name| fs::read(format!("/proc/self/{name}")).map(|text| files::stable_hash(&text)).ok());
    let namespaces = ["mnt", "user", "pid"].map(|kind| fs::read_link(format!("/proc/self/ns/{kind}")).ok());
    let program = std::env::current_exe().map(|path| stat::stamp_of(&path)).ok();
    let request = JoinRequest { stay: false, command: None, ..request.clone() };
    let Settings { inherit, inherit_links, env, .. } = Settings::load(repo, &request.options)?;
    let settings = (policy::fingerprint(repo)?, inherit, inherit_links, env);
    let all = (repo, settings, request, variables, rights, confinement, namespaces, program);
    Ok(files::fingerprint_of(all))
}
