//! Black-box tests: the real binary, real mounts and real git, on throw-away repositories.
//! `scripts/test` runs them as root and as an unprivileged user.

mod support;

mod agent_hooks;
mod agent_setup;
mod caches;
mod claude_worktrees;
mod editable;
mod errors;
mod escapes;
mod faults;
mod files;
mod fixture;
mod fleet;
mod folders;
mod formats;
mod git_config;
mod git_refs;
mod git_root;
mod git_slips;
mod history;
mod inherited;
mod locks;
mod log_queries;
mod manual;
mod model;
mod policy_file;
mod private;
mod races;
mod reftable;
mod repositories;
mod run;
mod scan;
mod services;
mod shim;
mod signals;
mod stress;
mod stuck;
mod system_calls;
mod tools;
mod unheeded;
mod watch;
mod watchers;
mod why;
mod workspaces;
mod write_log;
