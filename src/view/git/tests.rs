//! The rules for `.git` on a real repository, with no mount. The worker's branch is `a`.

use super::generated::{Generated, Version};
use crate::policy::GitPart;
use crate::policy::git_table::DotGitPath;
use crate::repo::RefName;
use crate::repo::push::Order;
use crate::view::layer::Layer;
use crate::view::tests::project::Project;
use std::fs;

#[test]
fn a_worker_may_move_its_own_branch_and_new_ones_only() {
    let project = Project::new();
    project.git(&["branch", "release"]);
    let view = project.open_view();
    let may_move = |name: &str| view.git().branches.may_move(&RefName::branch(name));
    assert_eq!(["a", "new", "main", "release"].map(may_move), [true, true, false, false]);
    project.git(&["branch", "new"]);
    assert!(!may_move("new"), "somebody else has made it meanwhile");
}

#[test]
fn a_branch_that_the_worker_made_at_a_remote_is_its_own_there_alone() {
    let project = Project::new();
    let view = project.open_view();
    let pushes = &view.git().pushes;
    let may_rewind = |remote, name: &str| pushes.may_rewind(remote, &RefName::branch(name), None);
    pushes.note_made("origin", &RefName::branch("review")).unwrap();
    assert_eq!(["a", "review", "main", "theirs"].map(|name| may_rewind("origin", name)), [true, true, false, false]);
    assert!(!may_rewind("fork", "review"));
    assert!(!pushes.may_rewind("origin", &RefName::branch("a"), Some("refs/heads/a")));
}

#[test]
fn a_forced_push_without_hooks_is_judged_by_its_words() {
    let project = Project::new();
    let view = project.open_view();
    for (words, endangered) in
        [("-f origin a", None), ("origin main", None), ("origin a +a:main", Some("main")), ("--mirror", Some("*"))]
    {
        let line = format!("git push --no-verify {words}");
        let order = Order::parse(&Vec::from_iter(line.split(' ').map(Vec::from))).unwrap();
        assert_eq!(view.git().pushes.endangered_by(&order), endangered.map(RefName::branch), "{line}");
    }
}

#[test]
fn only_what_a_commit_needs_lands_in_the_shared_git_folder() {
    let project = Project::new();
    let view = project.open_view();
    for (rel, part, is_shared) in [
        ("refs/heads/a", GitPart::Branch, true),
        ("worktrees/a/index", GitPart::Own, true),
        ("refs/stash", GitPart::Stash, false),
        ("refs/tags/v1", GitPart::OtherRef, false),
        ("refs/remotes/origin/main", GitPart::RemoteRef, false),
        ("hooks/pre-commit", GitPart::Overlaid, false),
    ] {
        let route = view.git().router.route(DotGitPath::Shared, rel.as_ref()).unwrap();
        assert_eq!(route.git_part(), Some(part), "{rel}");
        assert_eq!(route.upper.path() == view.repo().common.join(rel), is_shared, "{rel}");
    }
}

#[test]
fn a_generated_file_and_its_base_belong_together_after_a_kill() {
    let project = Project::new();
    let view = project.open_view();
    let generated = Generated::new(&Layer::read(view.worktree()).unwrap(), "sample");
    generated.store(1, || Ok(Version { base: b"old".into(), file: b"old, edited".into() })).unwrap();
    let both = || [generated.file(), generated.base()].map(|path| fs::read_to_string(path).unwrap());
    let next = |ending, text| fs::write(generated.base().with_extension(ending), text).unwrap();

    next("next", "new, edited");
    next("next-base", "new");
    generated.recover().unwrap();
    assert_eq!(both(), ["old, edited", "old"]);

    fs::write(generated.file(), "new, edited").unwrap();
    next("next-base", "new");
    generated.recover().unwrap();
    assert_eq!(both(), ["new, edited", "new"]);
}
