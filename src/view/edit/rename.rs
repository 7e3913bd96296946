//! Renames, which change two paths at once.

use super::{CopyUp, Editor, HardLinks, Removal, Whiteouts};
use crate::policy::GitPart;
use crate::sys::{Errno, copy, fail};
use crate::view::access::{AccessControl, Caller, WriteToken};
use crate::view::git::{PackedView, Transactions};
use crate::view::overlay::Overlay;
use crate::view::route::Located;
use rustix::fs::RenameFlags;
use std::io;

pub struct Renamer<'a> {
    pub(in crate::view) access: &'a AccessControl,
    pub(in crate::view) overlay: &'a Overlay,
    pub(in crate::view) editor: Editor<'a>,
    pub(in crate::view) copy_up: &'a CopyUp,
    pub(in crate::view) whiteouts: Whiteouts<'a>,
    pub(in crate::view) hard_links: &'a HardLinks,
    pub(in crate::view) packed: &'a PackedView,
    pub(in crate::view) transactions: Transactions<'a>,
}

impl Renamer<'_> {
    pub fn rename(&self, caller: Caller, from: &mut Located, to: &mut Located, flags: RenameFlags) -> io::Result<()> {
        self.check(from, to, flags)?;
        let is_exchange = flags.contains(RenameFlags::EXCHANGE);
        let replaces_an_object = to.route.git_part() == Some(GitPart::Object) && to.stat.is_some() && !is_exchange;
        if replaces_an_object && from.shown().has_same_content(to.shown()) {
            // Another checkout stored the same object first.
            return self.editor.remove(caller, from, Removal::Unlink);
        }
        // Any other new list goes on to access control, which blocks it.
        if [from.route.git_part(), to.route.git_part()] == [Some(GitPart::Table), Some(GitPart::TableList)]
            && from.in_upper
            && !is_exchange
            && let Ok(transaction) = self
                .transactions
                .read(from.shown())
                .inspect_err(|error| tracing::info!("a list of reftables is refused: {error}"))
        {
            let permit = self.access.admit_ref_changes(caller, to, &transaction.changes)?;
            return permit
                .apply(from, |token| self.transactions.commit(&transaction).and_then(|()| token.upper(from).unlink()));
        }
        self.access.admit_rename(caller, from, to, flags)?.apply(|token, from, to| {
            if to.route.git_part() == Some(GitPart::PackedRefs) {
                self.packed.apply(from.shown())?;
                return token.upper(from).unlink();
            }
            self.copy_up_all(token, from)?;
            if is_exchange {
                self.exchange(token, from, to)?;
            } else {
                self.whiteouts.take_away(token, from, |source| {
                    self.copy_up.with_parents(token, to, |upper| copy::relocate(source, upper, flags))
                })?;
            }
            self.hard_links.note_unlink(to);
            self.whiteouts.hide_mains_copy(token, to)?;
            (to.stat, to.in_upper) = (to.route.upper.find()?, true);
            Ok(())
        })
    }

    fn exchange(&self, token: &WriteToken, one: &Located, other: &mut Located) -> io::Result<()> {
        self.copy_up_all(token, other)?;
        // Each name stays, and neither may show what lay beneath it.
        for at in [one, other] {
            self.whiteouts.make_opaque(token, at)?;
        }
        self.whiteouts.hide_mains_copy(token, one)?;
        token.upper(one).rename(&token.upper(other), RenameFlags::EXCHANGE)
    }

    /// The disk sees only the upper layer, so what it would refuse in the view is refused here.
    fn check(&self, from: &Located, to: &Located, flags: RenameFlags) -> io::Result<()> {
        let source = from.existing()?;
        match to.stat {
            _ if flags.contains(RenameFlags::WHITEOUT) => fail(Errno::INVAL),
            _ if flags.contains(RenameFlags::EXCHANGE) => to.existing().map(drop),
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => fail(Errno::EXIST),
            Some(old) if old.is_dir() != source.is_dir() => {
                fail(if old.is_dir() { Errno::ISDIR } else { Errno::NOTDIR })
            }
            Some(old) if old.is_dir() && !self.overlay.is_empty(to)? => fail(Errno::NOTEMPTY),
            _ => Ok(()),
        }
    }

    /// Gathers all that shows at and beneath a path in its upper layer, so that one rename moves it.
    fn copy_up_all(&self, token: &WriteToken, at: &mut Located) -> io::Result<()> {
        self.copy_up.copy_up(token, at)?;
        if !at.is_merged_dir() {
            return Ok(());
        }
        for mut child in self.overlay.children(at)? {
            self.copy_up_all(token, &mut child)?;
            // A child under other rules has its upper file elsewhere, such as in the private layer.
            let place = token.upper(at).join(child.path.file_name().unwrap_or_default());
            if child.route.upper.path() != place.path() {
                self.whiteouts
                    .take_away(token, &child, |upper| copy::relocate(upper, &place, RenameFlags::NOREPLACE))?;
            }
        }
        Ok(())
    }
}
