//! Renames, which pass the door with two paths.

use super::{Caller, Permit, Tree};
use crate::audit::Op;
use crate::policy::{Change, Decision, GitPart, Rule, Verdict, Zone};
use crate::repo::lockfile::lock_of;
use crate::sys::{Errno, copy, fail};
use crate::view::route::Located;
use rustix::fs::RenameFlags;
use std::io;

impl Tree {
    pub fn rename(&self, caller: Caller, from: &mut Located, to: &mut Located, flags: RenameFlags) -> io::Result<()> {
        let exchange = flags.contains(RenameFlags::EXCHANGE);
        self.check_rename(from, to, flags)?;
        if to.route.git_part() == Some(GitPart::Object)
            && to.stat.is_some()
            && !exchange
            && from.spot().has_same_content(to.spot())
        {
            // Another checkout stored the same object first.
            return self.remove(caller, from, false);
        }
        let mut steps = vec![(&*from, Change::MoveOut), (&*to, Change::MoveIn)];
        if exchange {
            steps.extend([(&*to, Change::MoveOut), (&*from, Change::MoveIn)]);
        }
        let answers: Vec<_> = steps.iter().map(|&(at, change)| self.ask(caller, Op::Rename, at, change)).collect();
        let permit = self.pass(joined(&answers, from, to))?;
        if to.route.git_part() == Some(GitPart::PackedRefs) {
            return self.rewrite_packed_refs(permit, from);
        }
        let mut leaving = steps.iter().filter(|(_, change)| *change == Change::MoveOut);
        leaving.try_for_each(|(at, _)| self.check_content(caller, at))?;
        steps.iter().zip(&answers).try_for_each(|(&(at, change), answer)| self.prepare(answer, at, change))?;
        self.git.before_rename(&from.route, &to.route)?;

        self.copy_up_all(from)?;
        if exchange {
            self.copy_up_all(to)?;
            // Each name stays, and neither may show what lay beneath it.
            [&*from, &*to].into_iter().try_for_each(|at| self.veil_content(at))?;
            self.veil_mains_copy(from)?;
            from.route.top.rename(&to.route.top, flags)?;
        } else {
            self.take_away(from, |source| self.in_top(to, |top| copy::relocate(source, top, flags)))?;
        }
        self.census.forget_name(to);
        self.veil_mains_copy(to)?;
        // Moving a file does not make it the process's own: an agent could else remove it as its temporary file.
        if self.makers.get(&from.route.top.path()).is_some()
            && (to.route.zone != Zone::Main || self.made_by(&permit, from))
        {
            self.note_maker(&permit, to);
        }
        self.record(&permit);
        (to.stat, to.in_top) = (to.route.top.find()?, true);
        self.closed(&answers[1], to);
        self.git.after(&from.route, Change::MoveOut);
        self.git.after(&to.route, Change::MoveIn);
        Ok(())
    }

    /// The disk sees only the top layer, so what it would refuse in the view is refused here.
    fn check_rename(&self, from: &Located, to: &Located, flags: RenameFlags) -> io::Result<()> {
        let source = from.existing()?;
        match to.stat {
            _ if flags.contains(RenameFlags::WHITEOUT) => fail(Errno::INVAL),
            _ if flags.contains(RenameFlags::EXCHANGE) => to.existing().map(drop),
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => fail(Errno::EXIST),
            Some(old) if old.is_dir() != source.is_dir() => {
                fail(if old.is_dir() { Errno::ISDIR } else { Errno::NOTDIR })
            }
            Some(old) if old.is_dir() && !self.is_empty(to)? => fail(Errno::NOTEMPTY),
            _ => Ok(()),
        }
    }

    /// A folder takes along all that shows in it. What lies there under other rules must pass the door itself.
    fn check_content(&self, caller: Caller, dir: &Located) -> io::Result<()> {
        if !dir.is_layered_dir() {
            return Ok(());
        }
        self.children(dir)?.iter().try_for_each(|child| {
            if child.route.zone != dir.route.zone {
                self.pass(self.ask(caller, Op::Rename, child, Change::MoveOut))?;
            }
            self.check_content(caller, child)
        })
    }

    fn rewrite_packed_refs(&self, permit: Permit, draft: &Located) -> io::Result<()> {
        let verdict = match self.git.rewrite_packed(&draft.route.top.read()?)? {
            Decision::Blocked => Verdict::new(Decision::Blocked, Rule::PACKED_REFS),
            Decision::Allowed => Verdict::new(Decision::Allowed, Rule::OWN_BRANCH),
            _ => permit.verdict,
        };
        let mut permit = permit;
        (permit.verdict, permit.target) = (verdict, None);
        self.record(&self.pass(permit)?);
        draft.route.top.unlink()
    }
}

/// One answer for the whole rename: the gravest escape if there is one, and otherwise the destination's.
fn joined(answers: &[Permit], from: &Located, to: &Located) -> Permit {
    let escapes = answers.iter().filter(|answer| answer.verdict.decision.is_escape());
    let mut permit = escapes.clone().max_by_key(|answer| answer.verdict.decision).unwrap_or(&answers[1]).clone();
    permit.routine &= escapes.into_iter().all(|answer| answer.routine);
    permit.quiet = answers.iter().all(|answer| answer.quiet);
    (permit.path, permit.to, permit.target) = (from.path.clone(), Some(to.path.clone()), Some(to.route.top.path()));
    // This is how git writes a file, and the lock's making is not logged.
    if from.route.is_lock() && from.path == lock_of(&to.path) {
        (permit.op, permit.path, permit.to) = (Op::Write, to.path.clone(), None);
    }
    permit
}
