//! The worker's `info/exclude`: the shared one, and what is inherited or a worktree, which is never to be committed.

use super::generated::{Generated, Version, text_at};
use super::made::MadeWorktrees;
use crate::repo::Repo;
use crate::repo::ignored::literal_line;
use crate::sys::ReadPath;
use crate::sys::stat::stamp_of;
use crate::view::inherited::Inherited;
use crate::view::layer::Layer;
use rustc_hash::FxBuildHasher;
use std::collections::HashSet;
use std::hash::BuildHasher;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub struct ExcludeFile {
    shared: PathBuf,
    inherited: Option<Arc<Inherited>>,
    made: Arc<MadeWorktrees>,
    generated: Generated,
}

impl ExcludeFile {
    pub fn new(repo: &Repo, layer: &Layer, inherited: Option<Arc<Inherited>>, made: Arc<MadeWorktrees>) -> Self {
        Self {
            shared: repo.common.join("info/exclude"),
            inherited,
            made,
            generated: Generated::new(layer, "info/exclude"),
        }
    }

    pub fn generated(&self) -> &Generated {
        &self.generated
    }

    /// `None` if the stored file is current.
    pub fn newer(&self) -> io::Result<Option<ReadPath>> {
        self.generated.newer(self.sources(), || self.make())
    }

    pub fn store(&self) -> io::Result<()> {
        self.generated.store(self.sources(), || self.make())
    }

    fn sources(&self) -> u64 {
        FxBuildHasher.hash_one(self.made.to_ignore())
            ^ stamp_of(&self.shared)
            ^ self.inherited.as_ref().map_or(0, |inherited| inherited.version())
    }

    fn make(&self) -> io::Result<Version> {
        // Git, too, passes over a shared file that it cannot read.
        let mut base = lines(&text_at(&self.shared).unwrap_or_default());
        base.push(b"# Inherited from the main checkout:".to_vec());
        base.extend(self.inherited.iter().flat_map(|inherited| inherited.names()).map(|name| literal_line(&name)));
        base.extend(self.made.to_ignore().iter().map(|top| literal_line(top)));
        let old_base = lines(&text_at(&self.generated.base())?);
        let file = self.generated.file();
        let edited = if file.exists() { lines(&text_at(&file)?) } else { old_base.clone() };
        let (had, has): (HashSet<_>, HashSet<_>) = (old_base.iter().collect(), edited.iter().collect());
        let kept = base.iter().filter(|line| has.contains(line) || !had.contains(line));
        let added = edited.iter().filter(|line| !had.contains(line));
        Ok(Version { base: text(base.iter()), file: text(kept.chain(added)) })
    }
}

fn lines(text: &[u8]) -> Vec<Vec<u8>> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).map(<[u8]>::to_vec).collect()
}

fn text<'a>(lines: impl Iterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    lines.flat_map(|line| line.iter().chain(b"\n")).copied().collect()
}
