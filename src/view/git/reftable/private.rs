//! The worker's private refs, kept in the layer as loose refs and reflogs, and in memory.

use crate::concurrency::Memo;
use crate::repo::reftable::{LogEntry, Target};
use crate::repo::{ObjectId, RefName};
use crate::sys::{RootedPath, files, optional};
use crate::view::git::private_refs::PrivateRefs;
use crate::view::layer::Layer;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub struct PrivateRef {
    /// `None` if the worker has deleted it.
    pub target: Option<Target>,
    /// The oldest first.
    pub log: Vec<Arc<LogEntry>>,
}

pub type AllPrivate = BTreeMap<RefName, Arc<PrivateRef>>;

pub struct PrivateStore {
    layer: Arc<Layer>,
    refs: Arc<PrivateRefs>,
    all: Memo<(), AllPrivate>,
}

impl PrivateStore {
    pub fn new(layer: Arc<Layer>, refs: Arc<PrivateRefs>) -> Self {
        Self { layer, refs, all: Memo::default() }
    }

    /// The same `Arc` means the same refs. Superseded ones are among them.
    pub fn all(&self) -> io::Result<Arc<AllPrivate>> {
        self.all.get((), || {
            let mut all = AllPrivate::new();
            for name in self.layer.removed_in_git.keys_starting(b"refs/") {
                all.insert(RefName::new(name), Arc::new(PrivateRef { target: None, log: Vec::new() }));
            }
            self.load("refs".as_ref(), &mut all).map(|()| all)
        })
    }

    /// Called when the layer's files may have been deleted.
    pub fn forget(&self) {
        self.all.clear();
    }

    fn load(&self, dir: &Path, all: &mut AllPrivate) -> io::Result<()> {
        for within in self.layer.git.join(dir).all_files()? {
            let rel = dir.join(&within);
            let name = RefName::of_file(&rel);
            if !files::bytes(within.file_name().unwrap_or_default()).starts_with(b".")
                && let Some(text) = optional(self.layer.git.join(&rel).read())?
            {
                let log = optional(self.log_of(&name).read())?.unwrap_or_default();
                let log = log.split_inclusive(|&byte| byte == b'\n').filter_map(LogEntry::parse_line).map(Arc::new);
                all.insert(name, Arc::new(PrivateRef { target: self.target(text.trim_ascii())?, log: log.collect() }));
            }
        }
        Ok(())
    }

    fn target(&self, text: &[u8]) -> io::Result<Option<Target>> {
        let Some(id) = ObjectId::parse(text) else {
            return Ok(text.strip_prefix(b"ref: ").map(|name| Target::Symbolic(name.into())));
        };
        let peeled = optional(self.peeled_of(&id).read())?.and_then(ObjectId::parse);
        Ok(Some(Target::Object { id, peeled }))
    }

    fn log_of(&self, name: &RefName) -> RootedPath {
        self.layer.git.join("logs").join(name.as_path())
    }

    /// A loose ref has no place for what a tag points at, and with reftable git does not look that up itself.
    fn peeled_of(&self, tag: &ObjectId) -> RootedPath {
        self.layer.generated.join("peeled").join(tag.as_str())
    }

    pub fn set(&self, changed: AllPrivate) -> io::Result<()> {
        let mut all = AllPrivate::clone(&*self.all()?);
        let written = changed.iter().try_for_each(|(name, new)| self.write(name, new));
        self.all.clear();
        written.and(self.refs.anchor(changed.keys()))?;
        // A superseded copy may have had to make room.
        let is_kept = |name: &RefName| !name.is_remote() || self.layer.remotes.contains(name.as_bytes());
        all.extend(changed);
        all.retain(|name, _| is_kept(name));
        let Ok(_) = self.all.get((), || Ok::<_, Infallible>(all));
        Ok(())
    }

    fn write(&self, name: &RefName, new: &PrivateRef) -> io::Result<()> {
        let file = self.layer.git.join(name.as_path());
        let log = self.log_of(name);
        for above in files::prefixes(name.as_path()) {
            self.refs.drop_if_superseded(&RefName::new(files::bytes(above)))?;
        }
        self.refs.drop_superseded(&[name.as_bytes(), b"/"].concat())?;
        let Some(target) = &new.target else {
            self.refs.hide_shared(name)?;
            for it in [file, log].iter().filter(|it| !it.is_dir()) {
                optional(it.unlink()).map(drop)?;
            }
            return self.refs.note_shared_value(name);
        };
        if let Target::Object { id, peeled: Some(peeled) } = target {
            put(&self.peeled_of(id), peeled.as_bytes())?;
        }
        put(&log, &Vec::from_iter(new.log.iter().flat_map(|entry| entry.line())))?;
        put(&file, &[target.text(), b"\n".into()].concat())?;
        self.refs.note_shared_value(name)
    }
}

fn put(file: &RootedPath, content: &[u8]) -> io::Result<()> {
    // Git has checked that no ref lies beneath this one, so only empty folders can.
    if file.is_dir() {
        file.remove_all()?;
    }
    if let Some(dir) = file.parent() {
        dir.make_dirs(0o755)?;
    }
    file.replace(content, 0o644)
}
