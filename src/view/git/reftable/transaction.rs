//! Takes the worker's new `tables.list` apart into changes of refs, and carries them out.

use super::private::{AllPrivate, PrivateRef, PrivateStore};
use super::shown::{Snapshot, StackView};
use crate::audit::Op;
use crate::policy::refs::decide_shared_ref;
use crate::policy::{Decision, Verdict};
use crate::repo::RefName;
use crate::repo::reftable::{Records, RefRecord, Stack, Table};
use crate::sys::{Errno, ReadPath, fail, files};
use crate::view::git::branches::Branches;
use crate::view::git::locks::report;
use crate::view::git::private_refs::PrivateRefs;
use crate::view::git::stack_writer::SharedStackWriter;
use crate::view::layer::Layer;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

pub struct Transaction {
    /// The stack that git started from, and the one that it wants.
    before: Arc<Snapshot>,
    after: Stack,
    /// Those of the tables that it added.
    records: Records,
    pub changes: BTreeMap<RefName, (Op, Verdict)>,
}

pub struct Transactions<'a> {
    pub(in crate::view) layer: &'a Layer,
    pub(in crate::view) shown: &'a StackView,
    pub(in crate::view) private: &'a PrivateStore,
    pub(in crate::view) stack_writer: &'a SharedStackWriter,
    pub(in crate::view) refs: &'a PrivateRefs,
    pub(in crate::view) branches: &'a Branches,
}

impl Transactions<'_> {
    /// Fails unless the list only adds sound tables to a stack that the worker was shown.
    pub fn read(&self, list: &ReadPath) -> io::Result<Transaction> {
        let text = list.read()?;
        let names = Stack::names_in(&text)?;
        let before = self.shown.extended_by(&names).ok_or(Errno::INVAL)?;
        let mut after = before.stack.clone();
        let mut records = Records::default();
        for name in &names[before.stack.0.len()..] {
            let table = Table::open(name, self.layer.git.read_only().join("reftable").join(name))?;
            if table.header.first <= after.last_index() {
                return fail(Errno::INVAL);
            }
            records.refs.extend(table.refs.clone());
            records.logs.extend(table.logs()?.iter().map(|(key, entry)| (key.clone(), entry.clone())));
            after.0.push(table.into());
        }
        let names: BTreeSet<_> = records.refs.keys().chain(records.logs.keys().map(|(name, _)| name)).collect();
        let with_verdict = |name: &RefName| {
            let op = if after.target(name).is_some() { Op::Write } else { Op::Unlink };
            (name.clone(), (op, decide_shared_ref(name, |name| self.refs.is_own(name))))
        };
        let changes = names.into_iter().map(with_verdict).collect();
        Ok(Transaction { before, after, records, changes })
    }

    /// For a transaction of which nothing is blocked. The shared part comes first, since it alone can be refused.
    pub fn commit(&self, transaction: &Transaction) -> io::Result<()> {
        let with =
            |wanted| transaction.changes.iter().filter(move |(_, (_, it))| it.decision == wanted).map(|(name, _)| name);
        let done = self.publish(transaction, &with(Decision::Allowed).collect());
        let done = done.and_then(|()| self.keep_private(transaction, with(Decision::Private)));
        for table in &transaction.after.0[transaction.before.stack.0.len()..] {
            report(self.layer.git.join("reftable").join(&table.name).unlink());
        }
        done.inspect_err(|error| tracing::info!("a transaction fails: {error}"))
    }

    fn keep_private<'a>(&self, transaction: &Transaction, names: impl Iterator<Item = &'a RefName>) -> io::Result<()> {
        let after = &transaction.after;
        let mut changed = AllPrivate::new();
        for name in names {
            let new = PrivateRef { target: after.target(name).cloned(), log: after.log(name)?.into_values().collect() };
            changed.insert(name.clone(), new.into());
        }
        if changed.is_empty() { Ok(()) } else { self.private.set(changed) }
    }

    fn publish(&self, transaction: &Transaction, names: &BTreeSet<&RefName>) -> io::Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let Transaction { before, after, records, .. } = transaction;
        let branches = || names.iter().filter(|name| name.short_branch().is_some());
        for name in names {
            self.refs.drop_if_superseded(name)?;
        }
        for branch in branches() {
            self.branches.note_new(branch)?;
            self.branches.note_moving(branch, &after.value(branch))?;
        }
        let published = self.stack_writer.publish(|now| {
            // The worker's lock is private, so another checkout may have got there first.
            if names.iter().any(|name| now.target(name) != before.shared.target(name) || clashes(now, after, name)) {
                return fail(Errno::BUSY);
            }
            let known = before.shared.last_index();
            let renumber = |index: u64| if index > known { index - known + now.last_index() } else { index };
            let refs = records.refs.iter().filter(|(name, _)| names.contains(name));
            let refs = refs.map(|(name, it)| (name.clone(), RefRecord { index: renumber(it.index), ..it.clone() }));
            let logs = records.logs.iter().filter(|((name, _), _)| names.contains(name));
            let logs = logs.map(|((name, index), entry)| ((name.clone(), Reverse(renumber(index.0))), entry.clone()));
            Ok(Records { refs: refs.collect(), logs: logs.collect() })
        });
        for branch in branches() {
            // Whoever got there first keeps the branch.
            let value = if published.is_ok() { after.value(branch) } else { before.shared.value(branch) };
            report(self.branches.note_value(branch, &value).and_then(|()| self.branches.forget_if_deleted(branch)));
        }
        published
    }
}

/// Whether a new ref would have another as a folder above it, or beneath it, that git did not see go.
fn clashes(now: &Stack, after: &Stack, name: &RefName) -> bool {
    let above = files::prefixes(name.as_path()).map(|above| RefName::new(files::bytes(above))).filter(|it| it != name);
    let beneath = now.names_starting(&[name.as_bytes(), b"/"].concat());
    let stays =
        |other: &RefName| now.target(other).is_some() && after.record(other).is_none_or(|it| it.target.is_some());
    after.target(name).is_some() && above.chain(beneath).any(|other| stays(&other))
}
