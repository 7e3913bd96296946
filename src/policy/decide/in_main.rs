//! The git folder in a guard of the main checkout. All is real there, and only what no undo could mend is blocked: the
//! loss of objects or of all refs at once, and a change to what a worker has in use.

use super::{Facts, WriteKind, allowed_if};
use crate::policy::refs::decide_ref;
use crate::policy::{Decision, GitPart, Rule, Verdict};

pub fn under_git(part: GitPart, change: WriteKind, facts: &impl Facts) -> Verdict {
    let takes_away = matches!(change, WriteKind::Remove | WriteKind::MoveOut) && !facts.is_lock();
    let verdict = match part {
        GitPart::MainsRefs if change == WriteKind::MoveIn && facts.holds_ref_lock() => new_refs(facts),
        GitPart::Table => allowed_if(!facts.is_listed_table(), Rule::REFTABLE),
        // The history has no reflog but the stash's.
        GitPart::Own if takes_away && facts.ref_name().as_bytes() == b"HEAD" => Verdict::blocked(Rule::GIT_LAYOUT),
        // Git's indexes of the objects can be made again, and `alternates` cannot.
        GitPart::ObjectInfo if !facts.ref_name().as_bytes().ends_with(b"alternates") => {
            Verdict::allowed(Rule::GIT_OBJECTS)
        }
        GitPart::Shallow => Verdict::allowed(Rule::GIT_OWN),
        GitPart::Promisor if !takes_away => Verdict::allowed(Rule::GIT_OBJECTS),
        _ => super::under_git(part, change, facts),
    };
    if verdict.decision == Decision::Private { Verdict::allowed(Rule::GIT_OWN) } else { verdict }
}

fn new_refs(facts: &impl Facts) -> Verdict {
    let Some(changed) = facts.changed_refs() else { return Verdict::blocked(Rule::REFTABLE) };
    let mut verdicts = changed.iter().map(|name| decide_ref(name, |name| facts.is_own_ref(name)));
    verdicts.find(|verdict| verdict.decision == Decision::Blocked).unwrap_or(Verdict::allowed(Rule::GIT_OWN))
}
