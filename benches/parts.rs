//! The parts that every request passes through: the policy, the inode table and the log.

// The library exports none of this, so its modules are compiled in here.
#![allow(unused)]

#[path = "../src/audit/mod.rs"]
mod audit;
#[path = "../src/concurrency/mod.rs"]
mod concurrency;
#[path = "../src/error.rs"]
mod error;
#[path = "../src/view/cache/nodes.rs"]
mod nodes;
#[path = "../src/policy/mod.rs"]
mod policy;
#[path = "../src/repo/mod.rs"]
mod repo;
#[path = "../src/sys/mod.rs"]
mod sys;
#[path = "../src/words.rs"]
mod words;

use criterion::{Criterion, criterion_group, criterion_main};
use policy::git_table::{self, Disk, DotGitPath};
use policy::{Area, Areas, Change, Decision, Facts, OnEscape, Zone};
use repo::RefName;
use std::hint::black_box;
use std::path::Path;

/// Answers no to every question.
struct Nothing;

macro_rules! no {
    ($($question:ident)*) => { $(fn $question(&self) -> bool { black_box(false) })* };
}

impl Facts for Nothing {
    fn on_escape(&self) -> OnEscape {
        OnEscape::Redirect
    }
    fn ref_name(&self) -> RefName {
        RefName::new("refs/heads/fix/a")
    }
    fn is_own_ref(&self, _: &RefName) -> bool {
        black_box(false)
    }
    fn dropped_refs(&self) -> Option<Vec<RefName>> {
        None
    }
    no!(in_absent_submodule is_swept);
    no!(exists is_dir is_lock is_blocklisted is_ignored holds_a_checkout holds_a_hidden_file in_own_worktree made_by_this_process);
    no!(is_tracked_now made_by_this_worker holds_ref_lock repository_is_shallow repository_is_partial);
}

impl Disk for Nothing {
    fn own_admin_name(&self) -> &[u8] {
        b"w1"
    }
    fn own_has(&self, _: &Path) -> bool {
        false
    }
    fn shared_has(&self, _: &Path) -> bool {
        false
    }
    fn is_made(&self, _: &[u8]) -> bool {
        false
    }
    fn is_reftable(&self) -> bool {
        false
    }
    fn private_has(&self, _: &Path) -> bool {
        false
    }
}

fn policy(c: &mut Criterion) {
    let others = (0..32).map(|n| (format!("/repo/.worktrees/w{n}").into(), Area::OtherWorktree, ()));
    let areas = Areas::new(others.chain([("/repo".into(), Area::Main, ())]).collect());
    c.bench_function("policy: a write to main, among 32 worktrees", |b| {
        b.iter(|| {
            areas
                .locate(black_box(Path::new("/repo/src/a.rs")))
                .map(|_| policy::decide(Zone::Main, Change::Edit, &Nothing))
        })
    });
    c.bench_function("policy: a branch's lock", |b| {
        b.iter(|| {
            let (part, _) =
                git_table::classify(DotGitPath::Pinned, black_box(Path::new("refs/heads/fix/a.lock")), &Nothing);
            policy::decide(Zone::Git(part), Change::Create, &Nothing)
        })
    });
}

fn inode_table(c: &mut Criterion) {
    let (table, folder) = (nodes::InodeTable::default(), sys::Stat::of_path(Path::new("/")).unwrap());
    let like =
        |inode, kind| sys::Stat { identity: sys::Identity { inode, ..folder.identity }, kind, links: 1, ..folder };
    let add = |parent, name: &str, stat| {
        table.remember(parent, name.as_ref(), &stat, nodes::Owner::Worker, |_| true).unwrap()
    };
    let top = table.add_root(Path::new("/repo"), nodes::Side::Worktree, &folder);
    let deep = (10..14).fold(top, |parent, inode| add(parent, "folder", like(inode, folder.kind)));
    let file = |inode| like(inode, rustix::fs::FileType::RegularFile);
    let last = (100..100_100).map(|inode| add(deep, &format!("file-{inode}"), file(inode))).fold(0, u64::max);
    c.bench_function("inode table: the path of one of 100,000", |b| b.iter(|| table.path(black_box(last), 0)));
    c.bench_function("inode table: remember and forget", |b| b.iter(|| table.forget(add(deep, "new", file(50)), 1)));
}

fn log(c: &mut Criterion) {
    let dir = tempfile::tempdir().unwrap();
    let writer = audit::Writer::open(dir.path()).unwrap();
    let path = Path::new("/repo/.worktrees/w1/src/view/kernel/nodes.rs");
    c.bench_function("log: an allowed write", |b| {
        b.iter(|| {
            writer.record(
                &audit::Event::new("w1", audit::Op::Write, Decision::Allowed, "worktree", path).with_target(Some(path)),
            )
        })
    });
}

criterion_group!(parts, policy, inode_table, log);
criterion_main!(parts);
