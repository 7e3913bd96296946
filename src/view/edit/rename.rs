//! Renames, which change two paths at once.

use super::{CopyUp, Editor, HardLinks, Removal, Whiteouts};
use crate::policy::GitPart;
use crate::sys::{Errno, copy, fail};
use crate::view::door::{Access, Caller, Door};
use crate::view::git::{PackedView, Transactions};
use crate::view::overlay::Overlay;
use crate::view::route::Located;
use rustix::fs::RenameFlags;
use std::io;

pub struct Renamer<'a> {
    pub(in crate::view) door: &'a Door,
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
        // Any other new list goes on to the door, which blocks it.
        if [from.route.git_part(), to.route.git_part()] == [Some(GitPart::Table), Some(GitPart::TableList)]
            && from.in_upper
            && !is_exchange
            && let Ok(transaction) = self
                .transactions
                .read(from.shown())
                .inspect_err(|error| tracing::info!("a list of reftables is refused: {error}"))
        {
            let permit = self.door.admit_ref_changes(caller, to, &transaction.changes)?;
            return permit.apply(from, |access| {
                self.transactions.commit(&transaction).and_then(|()| access.upper(from).unlink())
            });
        }
        self.door.admit_rename(caller, from, to, flags)?.apply(|access, from, to| {
            if to.route.git_part() == Some(GitPart::PackedRefs) {
                self.packed.apply(from.shown())?;
                return access.upper(from).unlink();
            }
            self.copy_up_all(access, from)?;
            if is_exchange {
                self.exchange(access, from, to)?;
            } else {
                self.whiteouts.take_away(access, from, |source| {
                    self.copy_up.with_parents(access, to, |upper| copy::relocate(source, upper, flags))
                })?;
            }
            self.hard_links.note_unlink(to);
            self.whiteouts.hide_mains_copy(access, to)?;
            (to.stat, to.in_upper) = (to.route.upper.find()?, true);
            Ok(())
        })
    }

    fn exchange(&self, access: &Access, one: &Located, other: &mut Located) -> io::Result<()> {
        self.copy_up_all(access, other)?;
        // Each name stays, and neither may show what lay beneath it.
        for at in [one, other] {
            self.whiteouts.make_opaque(access, at)?;
        }
        self.whiteouts.hide_mains_copy(access, one)?;
        access.upper(one).rename(&access.upper(other), RenameFlags::EXCHANGE)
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
    fn copy_up_all(&self, access: &Access, at: &mut Located) -> io::Result<()> {
        self.copy_up.copy_up(access, at)?;
        if !at.is_merged_dir() {
            return Ok(());
        }
        for mut child in self.overlay.children(at)? {
            self.copy_up_all(access, &mut child)?;
            // A child under other rules has its upper file elsewhere, such as in the private layer.
            let place = access.upper(at).join(child.path.file_name().unwrap_or_default());
            if child.route.upper.path() != place.path() {
                self.whiteouts
                    .take_away(access, &child, |upper| copy::relocate(upper, &place, RenameFlags::NOREPLACE))?;
            }
        }
        Ok(())
    }
}
