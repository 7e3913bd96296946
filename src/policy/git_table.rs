//! What each path under `.git` is.

use super::refs::RefKind;
use crate::repo::ObjectId;
use crate::sys::files;
use std::path::Path;

/// The entry that `WT/.git/worktrees` lists for the main checkout.
pub const MAIN_ENTRY: &str = "main-checkout.treeguard";

/// By which path the git folder was reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DotGitPath {
    /// `WT/.git`: the worktree's own folder, laid over the shared one.
    Pinned,
    /// The shared folder's own path.
    Shared,
    /// The same in a guard of the main checkout, whose own files lie there.
    Main,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GitPart {
    /// treeguard's own records.
    Hidden,
    /// A folder that holds parts of several kinds.
    Frame,
    Own,
    /// The worktree's `HEAD`. With reftable, also the `tables.list` of its own stack, which holds `HEAD`.
    OwnHead,
    /// What ties the worktree to the repository: `gitdir`, `commondir` and `locked`.
    OwnLink,
    /// `WT/.git/modules`, a symlink.
    ModulesLink,
    /// The own files of main or of another worktree.
    Foreign,
    /// An object, pack or LFS file under its final name.
    Object,
    /// A folder or a temporary file among the objects.
    ObjectScratch,
    ObjectInfo,
    Promisor,
    /// LFS's temporary files and caches.
    LfsScratch,
    /// A branch or its reflog.
    Branch,
    Stash,
    RemoteRef,
    OtherRef,
    PackedRefs,
    Config,
    Exclude,
    /// Private over shared.
    Overlaid,
    /// Private, with nothing beneath.
    Scratch,
    Shallow,
    /// The shared reftable stack's `tables.list`.
    TableList,
    /// A table of that stack, or a file that git writes on the way to a new one.
    Table,
    /// `packed-refs` or `tables.list` in a guard of the main checkout, where the real file is replaced.
    MainsRefs,
    /// The git folder of a worktree that the worker makes.
    MadeFolder,
    /// What that folder holds.
    Made,
    /// What ties that folder and its worktree together: `gitdir` and `.git`.
    MadeLink,
}

impl GitPart {
    pub fn holds_objects(self) -> bool {
        matches!(self, Self::Object | Self::ObjectScratch | Self::Promisor | Self::LfsScratch)
    }
}

/// What is on disk, where a name alone does not tell what it is.
pub trait Disk {
    /// The name of the worktree's own folder under `worktrees`.
    fn own_admin_name(&self) -> &[u8];
    /// Whether the worktree's own git folder has this name.
    fn own_has(&self, name: &Path) -> bool;
    /// Whether the shared git folder has this path.
    fn shared_has(&self, rel: &Path) -> bool;
    fn private_has(&self, rel: &Path) -> bool;
    /// Whether the worker made the worktree that has this folder under `worktrees`.
    fn is_made(&self, admin: &[u8]) -> bool;
    fn is_reftable(&self) -> bool;
}

/// The part that `rel` is, and its path: within the worktree's own git folder for the `Own` parts,
/// and within the shared one for the rest.
pub fn classify<'a>(by: DotGitPath, rel: &'a Path, disk: &impl Disk) -> (GitPart, &'a Path) {
    use GitPart::*;
    let name = without_lock(files::bytes(rel));
    let locked = name.len() < files::bytes(rel).len();
    let parts: Vec<&[u8]> = name.splitn(4, |&byte| byte == b'/').collect();
    let per_checkout = if by == DotGitPath::Shared { Foreign } else { own_part(by, name) };
    let is_main = by == DotGitPath::Main;
    let part = match parts[..] {
        [b""] | [b"refs" | b"logs" | b"info" | b"objects"] | [b"logs", b"refs"] if !locked => Frame,
        [b"refs", b"heads"] | [b"logs", b"refs", b"heads"] if !locked => Frame,
        [b"treeguard", ..] | [b"refs", b"treeguard", ..] | [b"logs", b"refs", b"treeguard", ..] => Hidden,
        [b"worktrees", _, b"treeguard" | b"treeguard.next", ..] => Hidden,
        [b"worktrees"] => Frame,
        [b"worktrees", admin, ..] if admin == disk.own_admin_name() && !is_main => {
            if by == DotGitPath::Pinned {
                return (Hidden, rel);
            }
            let inner = files::bytes(rel).splitn(3, |&byte| byte == b'/').nth(2).unwrap_or_default();
            return (own_part(by, without_lock(inner)), files::path(inner));
        }
        [b"worktrees", admin, ref inner @ ..] => {
            let entry = Path::new("worktrees").join(files::path(admin));
            match inner {
                _ if admin == MAIN_ENTRY.as_bytes() => Foreign,
                // The first release kept the worker's own worktrees in its layer.
                _ if disk.private_has(&entry) => Scratch,
                _ if disk.shared_has(&entry) && !disk.is_made(admin) => Foreign,
                [] => MadeFolder,
                [b"gitdir"] if !locked => MadeLink,
                _ => Made,
            }
        }
        // With reftable these hold the private refs, which show only through the stack.
        [b"refs" | b"logs", _, ..] if disk.is_reftable() => Hidden,
        [b"objects", ..] if name == b"objects/maintenance" => Scratch,
        [b"objects", ..] => object_part(name),
        [b"lfs", b"objects", ..] if ObjectId::is_valid(last_name(name)) => Object,
        [b"lfs", ..] => LfsScratch,
        [b"logs", b"HEAD"] | [b"info", b"sparse-checkout"] => per_checkout,
        [b"refs", ..] => ref_part(name).unwrap_or(per_checkout),
        [b"logs", b"refs", ..] => ref_part(&name[b"logs/".len()..]).unwrap_or(per_checkout),
        [b"config" | b"packed-refs"] if locked => Scratch,
        [b"config"] => Config,
        [b"packed-refs"] | [b"reftable", b"tables.list"] if is_main && !locked => MainsRefs,
        [b"packed-refs"] => PackedRefs,
        [b"packed-refs.new" | b"gc.pid" | b"gc.log"] => Scratch,
        [b"info", b"exclude"] => Exclude,
        [
            b"hooks" | b"info" | b"logs" | b"rr-cache" | b"branches" | b"remotes" | b"svn" | b"common" | b"lost-found",
            ..,
        ] => Overlaid,
        [b"shallow"] => Shallow,
        [b"reftable"] if !locked => Frame,
        [b"reftable", b"tables.list"] if !locked => TableList,
        [b"reftable", ..] => Table,
        [top, ..] if is_per_checkout(top) => per_checkout,
        // A name that git does not know belongs to some tool, and stays where it is found.
        [top, ..] => {
            let top = files::path(top);
            let own =
                by == DotGitPath::Pinned && (disk.own_has(top) || !(disk.shared_has(top) || disk.private_has(top)));
            if own { Own } else { Overlaid }
        }
        [] => Frame,
    };
    (part, rel)
}

/// `NAME.lock` goes the way of `NAME`.
fn without_lock(name: &[u8]) -> &[u8] {
    name.strip_suffix(b".lock").unwrap_or(name)
}

/// `None` for a ref of which each checkout has its own.
fn ref_part(name: &[u8]) -> Option<GitPart> {
    match RefKind::of(name) {
        // Git puts a reflog here while it renames a branch.
        _ if name == b"refs/.tmp-renamed-log" => Some(GitPart::Scratch),
        RefKind::PerCheckout => None,
        RefKind::Branch => Some(GitPart::Branch),
        RefKind::Stash => Some(GitPart::Stash),
        RefKind::Hidden => Some(GitPart::Hidden),
        RefKind::Remote => Some(GitPart::RemoteRef),
        RefKind::Other => Some(GitPart::OtherRef),
    }
}

fn own_part(by: DotGitPath, name: &[u8]) -> GitPart {
    match (name, by) {
        (b"gitdir" | b"commondir" | b"locked", DotGitPath::Pinned) => GitPart::Hidden,
        (b"" | b"gitdir" | b"commondir" | b"locked", _) => GitPart::OwnLink,
        (b"modules", DotGitPath::Pinned) => GitPart::ModulesLink,
        (b"HEAD" | b"reftable/tables.list", _) => GitPart::OwnHead,
        (b"treeguard" | b"treeguard.next", _) => GitPart::Hidden,
        _ => GitPart::Own,
    }
}

fn object_part(name: &[u8]) -> GitPart {
    let parts: Vec<&[u8]> = name.split(|&byte| byte == b'/').collect();
    let is_hex = |text: &[u8]| text.iter().all(u8::is_ascii_hexdigit);
    match parts[1..] {
        [b"info", ..] => GitPart::ObjectInfo,
        [b"pack", file, ..] if file.starts_with(b"multi-pack-index") => GitPart::ObjectInfo,
        [.., file] if file.ends_with(b".promisor") => GitPart::Promisor,
        // Git removes a pack's `.keep` when the fetch that made it has finished.
        [b"pack", file] if file.ends_with(b".keep") || file.starts_with(b"tmp_") || file.starts_with(b".tmp") => {
            GitPart::ObjectScratch
        }
        [b"pack", file] if !file.ends_with(b".temp") => GitPart::Object,
        [fan, rest] if fan.len() == 2 && rest.len() >= 38 && is_hex(fan) && is_hex(rest) => GitPart::Object,
        _ => GitPart::ObjectScratch,
    }
}

fn last_name(name: &[u8]) -> &[u8] {
    name.rsplit(|&byte| byte == b'/').next().unwrap_or(name)
}

/// Whether a name at the top of a git folder is none that git or treeguard uses.
pub fn is_another_tools(top: &[u8]) -> bool {
    const GITS: &str = "branches common config description hooks info lfs logs lost-found objects packed-refs refs \
        reftable remotes rr-cache shallow svn treeguard worktrees";
    let stem = top.split(|&byte| byte == b'.').next().unwrap_or(top).to_ascii_lowercase();
    !is_per_checkout(top) && !top.starts_with(b"gc.") && !GITS.split(' ').any(|name| name.as_bytes() == stem)
}

/// The names that git keeps once for each checkout.
fn is_per_checkout(top: &[u8]) -> bool {
    const NAMES: [&str; 9] = [
        "index",
        "config.worktree",
        "modules",
        "rebase-merge",
        "rebase-apply",
        "sequencer",
        "gitdir",
        "commondir",
        "locked",
    ];
    const STARTS: [&str; 5] = ["sharedindex", "index.", "next-index", "fsmonitor--daemon", "NOTES_"];
    top.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_')
        || NAMES.iter().any(|name| name.as_bytes() == top)
        || STARTS.iter().any(|start| top.starts_with(start.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::GitPart::*;
    use super::*;

    struct Example;

    impl Disk for Example {
        fn own_admin_name(&self) -> &[u8] {
            b"w1"
        }
        fn own_has(&self, _: &Path) -> bool {
            false
        }
        fn shared_has(&self, rel: &Path) -> bool {
            rel == "worktrees/w2" || rel == "annex"
        }
        fn private_has(&self, _: &Path) -> bool {
            false
        }
        fn is_made(&self, _: &[u8]) -> bool {
            false
        }
        fn is_reftable(&self) -> bool {
            false
        }
    }

    #[test]
    fn each_path_by_both_sides() {
        let object = format!("objects/ab/{}", "c".repeat(38));
        for (path, pinned, shared) in [
            ("", Frame, Frame),
            ("HEAD.lock", OwnHead, Foreign),
            ("index.lock", Own, Foreign),
            ("logs/HEAD", Own, Foreign),
            ("refs/bisect/bad", Own, Foreign),
            ("commondir", Hidden, Foreign),
            ("modules", ModulesLink, Foreign),
            ("worktrees/w1/HEAD", Hidden, OwnHead),
            ("worktrees/w1/gitdir", Hidden, OwnLink),
            ("worktrees/w1/treeguard/control", Hidden, Hidden),
            ("worktrees/w2/index", Foreign, Foreign),
            ("worktrees/new", MadeFolder, MadeFolder),
            ("worktrees/new/HEAD", Made, Made),
            ("worktrees/new/gitdir", MadeLink, MadeLink),
            ("reftable/tables.list", TableList, TableList),
            ("reftable/tables.list.lock", Table, Table),
            ("worktrees/w1/reftable/tables.list.lock", Hidden, OwnHead),
            (&object, Object, Object),
            ("objects/ab/tmp_obj_x", ObjectScratch, ObjectScratch),
            ("objects/info/alternates", ObjectInfo, ObjectInfo),
            ("objects/pack/pack-1.promisor", Promisor, Promisor),
            ("logs/refs/heads/a/b.lock", Branch, Branch),
            ("logs/refs/stash", Stash, Stash),
            ("refs/tags/v1", OtherRef, OtherRef),
            ("packed-refs.lock", Scratch, Scratch),
            ("annex/x", Overlaid, Overlaid),
            ("some-tool/x", Own, Overlaid),
        ] {
            let part = |by| classify(by, Path::new(path), &Example).0;
            assert_eq!((part(DotGitPath::Pinned), part(DotGitPath::Shared)), (pinned, shared), "{path}");
        }
    }
}
