//! The pure function that decides what becomes of a write, from where it aims, what it does, and a few facts.

mod in_main;

use super::refs::decide_ref;
use super::{Decision, GitPart, OnEscape, Rule, Verdict};
use crate::repo::RefName;

/// The kind of place that a path leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Worktree,
    /// An inherited file, by the worktree's path.
    Inherited,
    /// The same, by the main checkout's path.
    InheritedAtMain,
    /// A path in main that the worktree has only a symlink to.
    Linked,
    PrivateFolder,
    /// The main checkout's path.
    Main,
    /// The same, where the worktree's files stay on the real disk. Main's own files show there.
    MainOfNative,
    OtherWorktree,
    Protected,
    /// Nothing shows there, in any checkout.
    Hidden,
    /// A checkout's `.git` file, or a repository nested in main.
    GitLink,
    Git(GitPart),
}

impl Zone {
    /// Whether the path is the worktree's, and leads straight to the same path on disk.
    pub fn is_in_worktree(self) -> bool {
        matches!(self, Self::Worktree | Self::Inherited)
    }

    /// Whether a change there lands in the worktree, by either checkout's path.
    pub fn lands_in_worktree(self) -> bool {
        self.is_in_worktree() || matches!(self, Self::Main | Self::InheritedAtMain)
    }

    /// Whether a change there lands in a file that is the worker's alone, and not git's.
    pub fn is_workers(self) -> bool {
        self.lands_in_worktree() || matches!(self, Self::Linked | Self::PrivateFolder)
    }
}

/// What a call would do to one path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WriteKind {
    Create,
    /// Its content, owner or extended attributes.
    Edit,
    Chmod,
    Touch,
    Remove,
    MakeDir,
    RemoveDir,
    /// It is the source of a rename.
    MoveOut,
    /// It is the destination of a rename.
    MoveIn,
}

/// What a decision may depend on. Each is asked only where it matters, since some are slow to find out.
pub trait Facts {
    fn on_escape(&self) -> OnEscape;
    /// The guard is the main checkout's own.
    fn guards_main(&self) -> bool;
    fn exists(&self) -> bool;
    fn is_dir(&self) -> bool;
    fn is_lock(&self) -> bool;
    /// The `block` setting matches it.
    fn is_blocklisted(&self) -> bool;
    fn is_ignored(&self) -> bool;
    /// It was inherited, and git has since come to track it.
    fn is_tracked_now(&self) -> bool;
    /// A checkout lies at or beneath it.
    fn holds_a_checkout(&self) -> bool;
    fn holds_a_hidden_file(&self) -> bool;
    /// It lies in a worktree that the worker made.
    fn in_own_worktree(&self) -> bool;
    /// It lies in a submodule that main has checked out, and the worktree has not.
    fn in_absent_submodule(&self) -> bool;
    /// The process is deleting a whole git folder, and this file holds something.
    fn is_swept(&self) -> bool;
    fn made_by_this_process(&self) -> bool;
    fn made_by_this_worker(&self) -> bool;
    /// The ref that a file under `.git` stands for.
    fn ref_name(&self) -> RefName;
    /// The worker may move this branch, or the branch that this remote ref is named after.
    fn is_own_ref(&self, name: &RefName) -> bool;
    /// The refs that a new `packed-refs` lacks. `None` if it differs from the old one in any other way.
    fn dropped_refs(&self) -> Option<Vec<RefName>>;
    /// The refs that a new `tables.list` changes. `None` if it cannot be read.
    fn changed_refs(&self) -> Option<Vec<RefName>>;
    fn is_listed_table(&self) -> bool;
    fn holds_ref_lock(&self) -> bool;
    fn repository_is_shallow(&self) -> bool;
    fn repository_is_partial(&self) -> bool;
}

const fn allowed_if(condition: bool, rule: Rule) -> Verdict {
    if condition { Verdict::allowed(rule) } else { Verdict::blocked(rule) }
}

pub fn decide(zone: Zone, change: WriteKind, facts: &impl Facts) -> Verdict {
    match zone {
        Zone::MainOfNative => Verdict::blocked(Rule::MAIN_NATIVE),
        Zone::OtherWorktree => Verdict::blocked(Rule::OTHER_WORKTREE),
        Zone::Protected => Verdict::blocked(Rule::PROTECTED),
        Zone::Hidden => Verdict::blocked(Rule::HIDDEN),
        Zone::GitLink => Verdict::blocked(Rule::GIT_LINK),
        Zone::Git(part) if facts.guards_main() => in_main::under_git(part, change, facts),
        Zone::Git(part) => under_git(part, change, facts),
        _ if matches!(change, WriteKind::MoveOut | WriteKind::MoveIn | WriteKind::RemoveDir)
            && facts.holds_a_checkout() =>
        {
            Verdict::blocked(Rule::CHECKOUT)
        }
        // Under another folder, the patterns may no longer match it.
        _ if matches!(change, WriteKind::MoveOut | WriteKind::MoveIn) && facts.holds_a_hidden_file() => {
            Verdict::blocked(Rule::HIDDEN)
        }
        Zone::Worktree => Verdict::allowed(Rule::WORKTREE),
        Zone::Inherited if facts.is_tracked_now() => Verdict::allowed(Rule::WORKTREE),
        // The last step of `mv MAIN/.env .env`.
        Zone::InheritedAtMain if change == WriteKind::Remove && facts.made_by_this_process() => {
            Verdict::blocked(Rule::MAIN_UNLINK)
        }
        Zone::Inherited | Zone::InheritedAtMain | Zone::Linked => Verdict::private(Rule::INHERITED),
        Zone::PrivateFolder => Verdict::private(Rule::PRIVATE_FOLDER),
        Zone::Main => at_main(change, facts),
    }
}

fn at_main(change: WriteKind, facts: &impl Facts) -> Verdict {
    if facts.in_own_worktree() {
        Verdict::allowed(Rule::WORKTREE)
    } else if facts.on_escape() == OnEscape::Block {
        Verdict::blocked(Rule::MAIN)
    } else if facts.is_blocklisted() {
        Verdict::blocked(Rule::BLOCKLIST)
    } else if facts.in_absent_submodule() {
        Verdict::blocked(Rule::MAIN_SUBMODULE)
    } else if change == WriteKind::Remove && !facts.made_by_this_process() && !facts.is_ignored() {
        Verdict::blocked(Rule::MAIN_UNLINK)
    } else {
        Verdict::redirected(Rule::MAIN)
    }
}

fn under_git(part: GitPart, change: WriteKind, facts: &impl Facts) -> Verdict {
    use WriteKind::*;
    let takes_away = matches!(change, Remove | RemoveDir | MoveOut) && !facts.is_lock();
    let adds = || matches!(change, Create | MakeDir) || (change == MoveIn && !facts.exists());
    match part {
        GitPart::Frame if change == MakeDir => Verdict::private(Rule::GIT_PRIVATE),
        GitPart::Hidden | GitPart::Frame | GitPart::ModulesLink => Verdict::blocked(Rule::GIT_LAYOUT),
        GitPart::OwnLink => Verdict::blocked(Rule::GIT_LINK),
        GitPart::Foreign => Verdict::blocked(Rule::GIT_FOREIGN),
        GitPart::OwnHead | GitPart::Config | GitPart::Exclude if takes_away => Verdict::blocked(Rule::GIT_LAYOUT),
        GitPart::Own | GitPart::Overlaid if change == Remove && takes_away && facts.is_swept() => {
            Verdict::blocked(Rule::GIT_LAYOUT)
        }
        GitPart::Own | GitPart::OwnHead | GitPart::Made | GitPart::MadeLink => Verdict::allowed(Rule::GIT_OWN),
        GitPart::MadeFolder if matches!(change, MakeDir | RemoveDir | Chmod | Touch) => Verdict::allowed(Rule::GIT_OWN),
        GitPart::MadeFolder => Verdict::blocked(Rule::GIT_LAYOUT),
        GitPart::ObjectInfo => Verdict::blocked(Rule::GIT_OBJECTS),
        GitPart::Promisor if !facts.repository_is_partial() => Verdict::blocked(Rule::GIT_DEPTH),
        GitPart::Promisor => allowed_if(!takes_away || facts.made_by_this_worker(), Rule::GIT_OBJECTS),
        GitPart::Object => {
            allowed_if(adds() || change == Touch || (change == Chmod && facts.made_by_this_worker()), Rule::GIT_OBJECTS)
        }
        // Whoever made a folder of objects, other checkouts put theirs in it too.
        GitPart::ObjectScratch | GitPart::LfsScratch if change == MoveOut && facts.is_dir() => {
            Verdict::blocked(Rule::GIT_OBJECTS)
        }
        GitPart::ObjectScratch => {
            allowed_if(adds() || change == Touch || facts.made_by_this_worker(), Rule::GIT_OBJECTS)
        }
        GitPart::LfsScratch => Verdict::allowed(Rule::GIT_OBJECTS),
        // Git makes and prunes the folders of `fix/a` as it goes; an empty folder is nobody's branch.
        GitPart::Branch if matches!(change, MakeDir | RemoveDir) => Verdict::allowed(Rule::OWN_BRANCH),
        GitPart::Branch if facts.is_dir() => Verdict::blocked(Rule::OTHER_BRANCH),
        GitPart::RemoteRef if matches!(change, MakeDir | RemoveDir) || facts.is_dir() => {
            Verdict::private(Rule::GIT_PRIVATE)
        }
        GitPart::Branch | GitPart::RemoteRef | GitPart::Stash | GitPart::OtherRef => {
            let verdict = decide_ref(&facts.ref_name(), |name| facts.is_own_ref(name));
            // Only a removal needs the lock: git renames a reflog aside without it when it renames a branch.
            let unlocked = || change == Remove && takes_away && !facts.holds_ref_lock();
            if verdict.decision != Decision::Blocked && unlocked() {
                Verdict::blocked(Rule::UNLOCKED_REF)
            } else {
                verdict
            }
        }
        GitPart::PackedRefs if change == MoveIn => packed_rewrite(facts),
        GitPart::PackedRefs => Verdict::blocked(Rule::PACKED_REFS),
        GitPart::Shallow => allowed_if(
            facts.repository_is_shallow() || (facts.is_lock() && facts.made_by_this_worker()),
            Rule::GIT_DEPTH,
        ),
        // A list that only adds tables is judged ref by ref, and never gets here.
        GitPart::TableList | GitPart::MainsRefs => Verdict::blocked(Rule::REFTABLE),
        GitPart::Config | GitPart::Exclude | GitPart::Overlaid | GitPart::Scratch | GitPart::Table => {
            Verdict::private(Rule::GIT_PRIVATE)
        }
    }
}

/// Git deletes a packed ref by rewriting the whole file, so a rewrite counts as the deletions that it stands for.
fn packed_rewrite(facts: &impl Facts) -> Verdict {
    let Some(dropped) = facts.dropped_refs() else { return Verdict::blocked(Rule::PACKED_REFS) };
    let decisions: Vec<_> =
        dropped.iter().map(|name| decide_ref(name, |name| facts.is_own_ref(name)).decision).collect();
    if decisions.contains(&Decision::Blocked) {
        Verdict::blocked(Rule::PACKED_REFS)
    } else if decisions.contains(&Decision::Allowed) {
        Verdict::allowed(Rule::OWN_BRANCH)
    } else {
        Verdict::private(Rule::GIT_PRIVATE)
    }
}

#[cfg(test)]
mod tests;
