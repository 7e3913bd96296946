//! Where a guard does less than its user may expect.

use crate::policy::DotGit;
use crate::repo::format;
use crate::view::WorkerView;
use std::path::Path;

pub fn of(view: &WorkerView) -> Vec<String> {
    let repo = view.repo();
    let mut warnings = Vec::new();
    if let Some(store) = format::unknown_ref_store(repo) {
        warnings.push(format!("treeguard does not know the ref store `{store}`, so branches, tags and the stash are not guarded; files, config and hooks are"));
    }
    if let Some(file) = view.shape().obstacle.as_deref().map(Path::display) {
        warnings.push(match view.settings().dot_git {
            DotGit::File => {
                format!("`.git` stays a file, since as a directory it would change how git includes {file}")
            }
            _ => format!("the settings in {file} may apply differently than outside; `--dot-git file` mends that"),
        });
    }
    if repo.common.join("annex").is_dir() && !view.settings().share_in_git.iter().any(|rel| rel == Path::new("annex")) {
        warnings.push("annexed files can be read, but `git annex add` will not work: that needs `share = [\".git/annex\"]` and `own = [\"git-annex\"]`".into());
    }
    if repo.main.is_none() && !repo.bare {
        warnings.push("the main checkout is not guarded, since git does not record where it is: run `treeguard status` there once".into());
    }
    let missed = repo.main.iter().flat_map(|main| view.hidden().missed(main)).take(3);
    warnings.extend(missed.map(|rel| format!("{} is not hidden, since git does not ignore it", rel.display())));
    let missing = view.settings().protect.iter().filter(|folder| !folder.exists());
    warnings.extend(missing.map(|folder| format!("{} is not protected, since it does not exist", folder.display())));
    let linked = format::linked_parts(repo);
    warnings.extend(
        linked.map(|name| format!("{name} in the git folder is a symlink, and what it leads to is not guarded")),
    );
    warnings
}
