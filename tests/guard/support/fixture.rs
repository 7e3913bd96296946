//! A throw-away repository with two workers, and the ways to run things in it.
//!
//! Every command starts in `$WT` with a sealed environment that has `$T` (the scratch folder), `$MAIN`,
//! `$COMMON`, `$WT`, `$OTHER` and `$ORIGIN`. Scripts are bash, stop at the first failure, and can use `prelude.sh`.

use super::command::{Cmd, Outcome, slowness};
use super::write;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};
use tempfile::TempDir;

const GIT_CONFIG: &str = "\
[user]\nname = Tester\nemail = tester@example.com
[init]\ndefaultBranch = main
[protocol \"file\"]\nallow = always
[maintenance]\nautoDetach = false
";

const USER_SETTINGS: &str = "home/.config/treeguard/config.toml";
const NESTING: &str = "worktrees = '.worktrees'\n";

const PROJECT: [(&str, &str); 5] = [
    (".gitignore", ".worktrees/\n.env\nnode_modules/\ntarget/\ndata/\n__pycache__/\n"),
    ("README.md", "readme\n"),
    ("docs/guide.md", "guide\n"),
    ("issues/BUG-1.md", "open\n"),
    ("src/app/__init__.py", "VALUE = \"main\"\n"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// The worktrees lie in `MAIN/.worktrees`.
    Nested,
    /// The worktrees lie elsewhere, and the paths have a space and a letter that is not ASCII.
    Apart,
}

/// Runs a test once in each layout.
pub fn in_both_layouts(test: impl Fn(&Fixture)) {
    eprintln!("layout: apart");
    test(&Fixture::apart());
    eprintln!("layout: nested, with a new guard for each command");
    test(&Fixture::nested().without_lingering());
}

/// Runs a test once for each of git's ways to store refs.
pub fn in_both_formats(test: impl Fn(&Fixture)) {
    test(&Fixture::nested());
    if super::git_is_at_least(2, 45) {
        eprintln!("with reftable");
        test(&Fixture::made_with(Layout::Apart, "--ref-format=reftable"));
    }
}

#[derive(Clone)]
pub struct Fixture {
    /// The scratch folder that holds all the rest. `top/bin` comes first on `PATH`.
    pub top: PathBuf,
    pub home: PathBuf,
    /// On branch `main`, with one commit. There is also a branch `release` and a tag `v1`.
    pub main: PathBuf,
    /// The shared git folder.
    pub common: PathBuf,
    /// The worktree of worker `w1`, on branch `w1`.
    pub wt: PathBuf,
    /// The worktree of worker `w2`, on branch `w2`.
    pub other: PathBuf,
    /// A bare remote.
    pub origin: PathBuf,
    /// As users have it, a guard stays for a while after its last command.
    lingers: bool,
    /// By worktree, the branches that its worker has made.
    pub(super) made: Arc<Mutex<BTreeSet<(PathBuf, String)>>>,
    /// The last handle to go cleans up.
    scratch: Arc<TempDir>,
}

impl Fixture {
    pub fn nested() -> Self {
        Self::new(Layout::Nested)
    }

    pub fn apart() -> Self {
        Self::new(Layout::Apart)
    }

    pub fn new(layout: Layout) -> Self {
        Self::made_with(layout, "")
    }

    /// With these options for `git init`.
    pub fn made_with(layout: Layout, init_options: &str) -> Self {
        let fixture = Self::without_git(layout);
        fixture.commit_project(init_options);
        fixture.add_worktrees();
        fixture
    }

    /// The project's files in `main`, and no repository yet: for tests that make an unusual one.
    pub fn without_git(layout: Layout) -> Self {
        let scratch = tempfile::Builder::new().prefix("tg").tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let (main, trees) = match layout {
            Layout::Nested => (top.join("main"), top.join("main/.worktrees")),
            Layout::Apart => (top.join("my projects/café"), top.join("work trées")),
        };
        for folder in ["bin", "run", "tmp"] {
            fs::create_dir(top.join(folder)).unwrap();
        }
        fs::set_permissions(top.join("run"), Permissions::from_mode(0o700)).unwrap();
        symlink(binary(), top.join("bin/treeguard")).unwrap();
        write(top.join("home/.gitconfig"), GIT_CONFIG);
        if layout == Layout::Nested {
            write(top.join(USER_SETTINGS), NESTING);
        }
        write(top.join("prelude.sh"), format!("{}SLOWNESS={}\n", include_str!("prelude.sh"), slowness()));
        for (path, content) in PROJECT {
            write(main.join(path), content);
        }
        Self {
            home: top.join("home"),
            common: main.join(".git"),
            wt: trees.join("w1"),
            other: trees.join("w2"),
            origin: top.join("origin.git"),
            main,
            top,
            lingers: true,
            made: Arc::default(),
            scratch: Arc::new(scratch),
        }
    }

    /// Makes the repository, with `init_options` for `git init`, and its remote.
    pub fn commit_project(&self, init_options: &str) {
        self.in_main(&format!(
            r#"git init -q {init_options}; git add -A; git commit -qm first; git branch release; git tag -am v1 v1
            git clone -q --bare . "$ORIGIN"; git remote add origin "$ORIGIN"; git fetch -q origin"#
        ));
    }

    pub fn add_worktrees(&self) {
        self.in_main(r#"git worktree add -q -b w1 "$WT"; git worktree add -q -b w2 "$OTHER""#);
    }

    /// The same repository as worker `w2` has it: `wt` and `other` change places.
    pub fn second_worker(&self) -> Self {
        let mut second = self.clone();
        std::mem::swap(&mut second.wt, &mut second.other);
        second
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        Cmd::sealed(program)
            .dir(if self.wt.is_dir() { &self.wt } else { &self.top })
            .env("PATH", self.search_path())
            .env("LANG", "C.UTF-8")
            .env("HOME", &self.home)
            .env("XDG_RUNTIME_DIR", self.top.join("run"))
            .env("TMPDIR", self.top.join("tmp"))
            .env("TMUX_TMPDIR", self.top.join("run"))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_CEILING_DIRECTORIES", self.top.parent().unwrap())
            .env("TREEGUARD_LINGER", if self.lingers { "" } else { "0" })
            .env("T", &self.top)
            .env("MAIN", &self.main)
            .env("COMMON", &self.common)
            .env("WT", &self.wt)
            .env("OTHER", &self.other)
            .env("ORIGIN", &self.origin)
    }

    /// The fixture's own programs, the git of whoever runs the tests, and the system's programs.
    pub fn search_path(&self) -> OsString {
        let git = which::which("git").expect("git is not installed");
        let folders = [&self.top.join("bin"), git.parent().unwrap(), Path::new("/usr/bin"), Path::new("/bin")];
        env::join_paths(folders).unwrap()
    }

    pub fn treeguard(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Cmd {
        self.command(self.top.join("bin/treeguard")).args(args)
    }

    /// A script with no guard.
    pub fn shell(&self, script: &str) -> Cmd {
        self.command("bash").args(["-c", &with_prelude(script)])
    }

    /// A script under `treeguard run --quiet OPTIONS`. Nothing is checked.
    pub fn guard(&self, options: &[&str], script: &str) -> Cmd {
        self.treeguard(["run", "--quiet"]).args(options).args(["--", "bash", "-c", &with_prelude(script)])
    }

    /// Runs a script in the worktree with no guard. It must succeed.
    #[track_caller]
    pub fn plain(&self, script: &str) -> String {
        self.shell(script).ok()
    }

    /// Runs a script in the main checkout with no guard. It must succeed.
    #[track_caller]
    pub fn in_main(&self, script: &str) -> String {
        self.shell(script).dir(&self.main).ok()
    }

    /// Runs a script under the guard. It must succeed, and change nothing that is not the worker's.
    #[track_caller]
    pub fn guarded(&self, script: &str) -> String {
        self.guarded_with(&[], script)
    }

    /// Without `--quiet`, `run` returns only once the step is sealed.
    #[track_caller]
    pub fn guarded_with(&self, options: &[&str], script: &str) -> String {
        self.contained(self.treeguard(["run"]).args(options).args(["--", "bash", "-c", &with_prelude(script)])).ok()
    }

    /// Runs a script under the guard. It must start, fail because a write was refused, and change nothing that is not the worker's.
    #[track_caller]
    pub fn refused(&self, script: &str) -> Outcome {
        self.refused_with(&[], script)
    }

    #[track_caller]
    pub fn refused_with(&self, options: &[&str], script: &str) -> Outcome {
        let blocked = || self.events().iter().filter(|event| event.decision == "blocked").count();
        let before = blocked();
        let outcome = self.contained(self.guard(options, &format!("echo started\n{script}"))).prints("started");
        assert!(!matches!(outcome.status.code(), None | Some(0 | 126 | 127)), "expected a refusal of {outcome}");
        // A read-only mount refuses by itself, and logs nothing.
        let is_the_cause = blocked() > before || outcome.stderr.contains("Read-only file system");
        assert!(is_the_cause, "no write was refused, so something else failed in {outcome}");
        outcome
    }

    /// Runs a script under the guard that git or treeguard itself turns down with these words.
    #[track_caller]
    pub fn turned_down(&self, script: &str, words: &str) -> Outcome {
        let outcome = self.contained(self.guard(&[], script)).says(words);
        assert!(!outcome.status.success(), "expected a failure of {outcome}");
        outcome
    }

    /// Runs any command, and checks that it changed nothing that is not the worker's.
    #[track_caller]
    pub fn contained(&self, command: Cmd) -> Outcome {
        let before = self.snapshot();
        let outcome = command.run();
        self.assert_unchanged(&before);
        outcome
    }

    /// Lets a script's `await NAME` go on.
    pub fn release(&self, name: &str) {
        write(self.top.join(format!("released-{name}")), "");
    }

    /// Adds to the user's own settings.
    pub fn user_settings(&self, content: &str) {
        let nesting = if self.wt.starts_with(&self.main) { NESTING } else { "" };
        write(self.top.join(USER_SETTINGS), format!("{nesting}{content}"));
    }

    /// From now on each command starts a guard, which must find all that the last one stored.
    pub fn without_lingering(mut self) -> Self {
        self.lingers = false;
        self
    }

    /// From now on the worktree's `.git` shows as a directory.
    pub fn pinned(self) -> Self {
        self.user_settings("dot_git = 'directory'");
        self
    }

    /// Writes the repository's policy file.
    pub fn policy(&self, content: impl AsRef<[u8]>) {
        write(self.main.join(".treeguard.toml"), content);
    }

    /// Puts a program on `PATH`.
    pub fn install(&self, name: &str, source: &str) -> PathBuf {
        let path = self.top.join("bin").join(name);
        // Written by a child: a descriptor of ours could leak into another test's fork, and cause ETXTBSY.
        self.shell(r#"cat >"$0"; chmod +x "$0""#).arg(&path).stdin(source).ok();
        path
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if Arc::strong_count(&self.scratch) > 1 {
            return;
        }
        // Not `run`: a second panic would abort all the other tests.
        let tidy = |script| self.shell(script).dir("/").limit(Duration::from_secs(20));
        let unmount = r#"{ printf '%s\n' "$WT" "$OTHER"; git --git-dir="$COMMON" worktree list --porcelain | sed -n 's/^worktree //p'; } |
            sort -u | while read -r tree; do [ ! -e "$tree/.git" ] || (cd "$tree" && treeguard unmount --force) || true; done"#;
        let _ = tidy(unmount).spawn().finish();
        if !thread::panicking() {
            tidy(r#"[ ! -d "$COMMON" ] || git --git-dir="$COMMON" fsck --no-dangling --no-progress"#).ok();
        }
    }
}

fn with_prelude(script: &str) -> String {
    format!(". \"$T/prelude.sh\"\n{script}")
}

/// The binary under test. `scripts/test` names a copy that the unprivileged user can read.
pub fn binary() -> PathBuf {
    let path = env::var_os("TREEGUARD_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_treeguard").into());
    fs::canonicalize(&path).unwrap_or_else(|cause| panic!("no binary at {}: {cause}", path.display()))
}
