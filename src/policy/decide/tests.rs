use super::*;

/// The names of the facts that hold, and of the refs that matter.
struct Given(&'static str);

impl Given {
    fn has(&self, fact: &str) -> bool {
        self.0.split(' ').any(|word| word == fact)
    }

    fn after(&self, prefix: &str) -> impl Iterator<Item = RefName> {
        self.0.split(' ').filter_map(move |word| word.strip_prefix(prefix)).map(RefName::new)
    }
}

macro_rules! by_name {
    ($($fact:ident)*) => { $(fn $fact(&self) -> bool { self.has(stringify!($fact)) })* };
}

impl Facts for Given {
    by_name!(in_absent_submodule is_swept);
    by_name!(exists is_dir is_lock is_blocklisted is_ignored is_tracked_now holds_a_checkout in_own_worktree);
    by_name!(holds_a_hidden_file guards_main is_listed_table);
    by_name!(made_by_this_process made_by_this_worker holds_ref_lock repository_is_shallow repository_is_partial);

    fn on_escape(&self) -> OnEscape {
        if self.has("block") { OnEscape::Block } else { OnEscape::Redirect }
    }

    fn ref_name(&self) -> RefName {
        self.after("ref=").next().expect("the row names no ref")
    }

    fn is_own_ref(&self, name: &RefName) -> bool {
        name.as_bytes().ends_with(b"/mine")
    }

    fn changed_refs(&self) -> Option<Vec<RefName>> {
        (!self.has("is_unreadable")).then(|| self.after("changes=").collect())
    }

    fn dropped_refs(&self) -> Option<Vec<RefName>> {
        (!self.has("adds")).then(|| self.after("drops=").collect())
    }
}

#[rustfmt::skip]
const TABLE: &[(Zone, &[WriteKind], &str, &str)] = {
    use {WriteKind::*, GitPart as G, Zone::*};
    const ALL: &[WriteKind] = &[Create, Edit, Chmod, Touch, Remove, MakeDir, RemoveDir, MoveOut, MoveIn];
    &[
        (Worktree, ALL, "", "allowed worktree"),
        (Worktree, &[MoveOut, MoveIn, RemoveDir], "holds_a_checkout", "blocked holds-a-checkout"),
        (Worktree, &[MoveOut, MoveIn], "holds_a_hidden_file", "blocked hidden"),
        (Hidden, ALL, "", "blocked hidden"),
        (Protected, ALL, "", "blocked protected"),
        (Worktree, &[Chmod, Touch], "holds_a_checkout", "allowed worktree"),
        (Inherited, ALL, "block", "private inherited"),
        (Inherited, ALL, "is_tracked_now", "allowed worktree"),
        (InheritedAtMain, ALL, "block", "private inherited"),
        (InheritedAtMain, &[Remove], "made_by_this_process", "blocked main-unlink"),
        (Linked, ALL, "", "private inherited"),
        (PrivateFolder, ALL, "", "private private-folder"),
        (OtherWorktree, ALL, "is_ignored made_by_this_process", "blocked other-worktree"),
        (GitLink, ALL, "", "blocked git-link"),
        (Main, &[Create, Edit, Chmod, Touch, MakeDir, RemoveDir, MoveOut, MoveIn], "", "redirected main-checkout"),
        (Main, &[Remove], "", "blocked main-unlink"),
        (Main, &[Remove], "is_ignored", "redirected main-checkout"),
        (Main, &[Remove], "made_by_this_process", "redirected main-checkout"),
        (Main, ALL, "block is_ignored", "blocked main-checkout"),
        (Main, ALL, "is_blocklisted is_ignored", "blocked block-list"),
        (Main, ALL, "block in_own_worktree", "allowed worktree"),
        (Main, &[MoveOut], "in_own_worktree holds_a_checkout", "blocked holds-a-checkout"),
        (Git(G::Hidden), ALL, "", "blocked git-layout"),
        (Git(G::ModulesLink), ALL, "", "blocked git-layout"),
        (Git(G::Frame), &[MakeDir], "", "private git-private"),
        (Git(G::Frame), &[RemoveDir, MoveOut, Chmod], "", "blocked git-layout"),
        (Git(G::OwnLink), ALL, "", "blocked git-link"),
        (Git(G::Foreign), ALL, "is_lock", "blocked git-other-checkout"),
        (Git(G::Own), ALL, "", "allowed git-own"),
        (Git(G::OwnHead), &[Edit, MoveIn], "", "allowed git-own"),
        (Git(G::OwnHead), &[Remove, MoveOut], "", "blocked git-layout"),
        (Git(G::OwnHead), &[Remove, MoveOut], "is_lock", "allowed git-own"),
        (Git(G::Config), &[Edit, MoveIn], "", "private git-private"),
        (Git(G::Exclude), &[Remove, MoveOut], "", "blocked git-layout"),
        (Git(G::Overlaid), ALL, "", "private git-private"),
        (Git(G::Scratch), ALL, "", "private git-private"),
        (Git(G::Object), &[Create, MoveIn, Touch], "", "allowed git-objects"),
        (Git(G::Object), &[Edit, Chmod, Remove, MoveOut, MoveIn], "exists", "blocked git-objects"),
        (Git(G::Object), &[Chmod], "made_by_this_worker", "allowed git-objects"),
        (Git(G::Object), &[Edit, Remove], "made_by_this_worker", "blocked git-objects"),
        (Git(G::ObjectScratch), &[Edit, Remove, MoveOut], "", "blocked git-objects"),
        (Git(G::ObjectScratch), ALL, "made_by_this_worker", "allowed git-objects"),
        (Git(G::ObjectScratch), &[MoveOut], "made_by_this_worker is_dir", "blocked git-objects"),
        (Git(G::ObjectInfo), ALL, "", "blocked git-objects"),
        (Git(G::LfsScratch), ALL, "", "allowed git-objects"),
        (Git(G::Promisor), ALL, "", "blocked git-depth"),
        (Git(G::Promisor), &[Create], "repository_is_partial", "allowed git-objects"),
        (Git(G::Promisor), &[Remove], "repository_is_partial", "blocked git-objects"),
        (Git(G::Shallow), ALL, "", "blocked git-depth"),
        (Git(G::Shallow), ALL, "repository_is_shallow", "allowed git-depth"),
        (Git(G::Branch), &[Create, Edit, MoveOut, MoveIn], "ref=refs/heads/mine", "allowed own-branch"),
        (Git(G::Branch), &[Remove], "ref=refs/heads/mine", "blocked unlocked-ref"),
        (Git(G::Branch), &[Remove], "ref=refs/heads/mine holds_ref_lock", "allowed own-branch"),
        (Git(G::Branch), &[Create, Edit, Remove, MoveOut, MoveIn], "ref=refs/heads/main", "blocked other-branch"),
        (Git(G::Branch), &[MoveOut], "ref=refs/heads/mine is_dir", "blocked other-branch"),
        (Git(G::Branch), &[MakeDir, RemoveDir], "is_dir", "allowed own-branch"),
        (Git(G::RemoteRef), &[MoveIn], "ref=refs/remotes/origin/mine", "allowed own-branch"),
        (Git(G::RemoteRef), ALL, "ref=refs/remotes/origin/main holds_ref_lock", "private git-private"),
        (Git(G::Stash), ALL, "ref=refs/stash holds_ref_lock", "private git-private"),
        (Git(G::OtherRef), ALL, "ref=refs/tags/mine holds_ref_lock", "private git-private"),
        (Git(G::PackedRefs), &[Create, Edit, Remove, MoveOut], "", "blocked packed-refs"),
        (Git(G::PackedRefs), &[MoveIn], "adds", "blocked packed-refs"),
        (Git(G::PackedRefs), &[MoveIn], "drops=refs/tags/v1", "private git-private"),
        (Git(G::PackedRefs), &[MoveIn], "drops=refs/tags/v1 drops=refs/heads/mine", "allowed own-branch"),
        (Git(G::PackedRefs), &[MoveIn], "drops=refs/heads/mine drops=refs/heads/main", "blocked packed-refs"),
        (Git(G::TableList), ALL, "", "blocked reftable"),
        (Git(G::Table), ALL, "", "private git-private"),
        (Git(G::Made), ALL, "", "allowed git-own"),
        (Git(G::MadeFolder), &[MakeDir, RemoveDir], "", "allowed git-own"),
        (Git(G::MadeFolder), &[Create, MoveIn, MoveOut], "", "blocked git-layout"),
        (Git(G::Own), &[Remove], "is_swept", "blocked git-layout"),
        (Git(G::Own), &[Remove], "is_swept is_lock", "allowed git-own"),
        (Git(G::Stash), &[Remove], "ref=refs/stash", "blocked unlocked-ref"),
        (Git(G::Config), &[Edit, MoveIn], "guards_main", "allowed git-own"),
        (Git(G::Stash), ALL, "guards_main ref=refs/stash holds_ref_lock", "allowed git-own"),
        (Git(G::Object), &[Edit, Remove], "guards_main exists", "blocked git-objects"),
        (Git(G::Table), &[Remove], "guards_main is_listed_table", "blocked reftable"),
        (Git(G::Table), &[Create, Remove], "guards_main", "allowed reftable"),
        (Git(G::MainsRefs), &[Remove, Edit, MoveIn], "guards_main", "blocked reftable"),
        (Git(G::MainsRefs), &[MoveIn], "guards_main holds_ref_lock is_unreadable", "blocked reftable"),
        (Git(G::MainsRefs), &[MoveIn], "guards_main holds_ref_lock changes=refs/heads/mine", "allowed git-own"),
        (Git(G::MainsRefs), &[MoveIn], "guards_main holds_ref_lock changes=refs/heads/w1", "blocked other-branch"),
        (MainOfNative, ALL, "is_ignored", "blocked main-native"),
        (Main, ALL, "in_absent_submodule", "blocked main-submodule"),
    ]
};

#[test]
fn each_zone_change_and_fact_gets_its_verdict() {
    for &(zone, changes, facts, expected) in TABLE {
        for &change in changes {
            let Verdict { decision, rule } = decide(zone, change, &Given(facts));
            assert_eq!(format!("{} {}", decision.name(), rule.name), expected, "{zone:?} {change:?} {facts}");
        }
    }
}

#[test]
fn the_table_reaches_every_rule() {
    // A `share` folder is mounted past the guard, so no write there is ever decided. `git add` and `git push` write nothing.
    let elsewhere = [Rule::SHARED, Rule::INHERITED_ADD, Rule::PUSH, Rule::PUSH_OTHER_BRANCH, Rule::PUSH_UNCHECKED];
    for rule in Rule::ALL.iter().filter(|rule| !elsewhere.contains(rule)) {
        assert!(TABLE.iter().any(|row| row.3.split(' ').nth(1) == Some(rule.name)), "{}", rule.name);
    }
}
