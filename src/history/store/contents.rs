//! The contents of files. Each is complete in itself, and depends on no file of the worktree.
//!
//! A small file is one object, named by its hash. A large one is cut into blocks, and is the list of their hashes, so a
//! changed row or an appended line costs a block. A file that loses its last name is moved in as it is, which costs nothing.

use super::disk::Disk;
use crate::concurrency::Cache;
use crate::history::state::{Content, FileState, Hash, Stamp, id_of};
use crate::sys::{Errno, RootedPath, Stat, fail, files, optional};
use rustix::fs::{Mode, OFlags, SeekFrom};
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const BLOCK: u64 = 64 << 10;
/// What the smallest file takes of a disk.
const PAGE: u64 = 4096;
/// The list of a larger file's blocks would not fit in memory. Only a sparse file is likely to be so large.
const LARGEST: u64 = 256 << 30;
const MOST_KNOWN: usize = 256;

pub struct Contents {
    dir: RootedPath,
    /// By the file's ID.
    known: Cache<u64, Known>,
    added: AtomicU64,
}

/// A large file that was stored, so that it need not be read again while it stays as it is or only grows.
#[derive(Clone, Copy)]
struct Known {
    /// Its `Stat::stamp` when it was last seen.
    stamp: u64,
    content: Content,
    size: u64,
    /// How many bytes at its start have not been written since.
    unchanged: u64,
}

impl Contents {
    pub(super) fn new(dir: RootedPath) -> Self {
        Self { dir, known: Cache::new(MOST_KNOWN), added: AtomicU64::new(0) }
    }

    pub fn path(&self, content: Content) -> RootedPath {
        self.dir.join(match content {
            Content::Hashed(hash) => hex::encode(hash),
            Content::Moved(step, number) => format!("{step}.{number}"),
        })
    }

    /// All objects, whether or not anything refers to them.
    pub fn all(&self) -> io::Result<Vec<Content>> {
        let parse = |name: &str| match name.split_once('.') {
            Some((step, number)) => Some(Content::Moved(step.parse().ok()?, number.parse().ok()?)),
            None => Some(Content::Hashed(hex::FromHex::from_hex(name).ok()?)),
        };
        Ok(self.dir.list()?.iter().filter_map(|entry| parse(entry.name.to_str()?)).collect())
    }

    /// Nothing is swept out while a shared lock on this file is held. So hold one from storing content until a draft or
    /// the journal refers to it.
    pub fn lock_file(&self) -> io::Result<File> {
        self.dir.open_to_read(OFlags::DIRECTORY)
    }

    /// The bytes that were stored since the last call.
    pub fn take_added(&self) -> u64 {
        self.added.swap(0, Relaxed)
    }

    pub fn note_added(&self, size: u64) {
        self.added.fetch_add(size.next_multiple_of(PAGE), Relaxed);
    }

    pub fn move_in(&self, file: &File, size: u64, content: Content) -> io::Result<Content> {
        self.path(content).link_from(file)?;
        self.note_added(size);
        Ok(content)
    }

    /// Removes a file that this process has moved in, and has no use for after all.
    pub fn discard(&self, content: Content, size: u64) {
        let _ = self.path(content).unlink();
        let _ =
            self.added.fetch_update(Relaxed, Relaxed, |added| Some(added.saturating_sub(size.next_multiple_of(PAGE))));
    }

    /// Stores the first `size` bytes of a file, which may be open in any way.
    pub fn put(&self, file: &File, size: u64) -> io::Result<Content> {
        let source = File::from(rustix::fs::open(files::fd_path(file), OFlags::CLOEXEC, Mode::empty())?);
        if size > BLOCK {
            return self.put_blocks(&source, size);
        }
        let mut bytes = vec![0; size as usize];
        source.read_exact_at(&mut bytes, 0)?;
        self.put_object(&bytes).map(Content::Hashed)
    }

    fn put_blocks(&self, source: &File, size: u64) -> io::Result<Content> {
        let stat = Stat::of(source)?;
        if let Some(content) = self.known_content(&stat).filter(|_| size == stat.size) {
            return Ok(content);
        }
        let mut hashes = self.unchanged_blocks(&stat);
        hashes.truncate((size / BLOCK) as usize);
        let start = hashes.len() as u64 * BLOCK;
        let disk = Disk::of(&self.dir.path());
        let fits = || {
            disk.has_room_for((stat.blocks * 512).saturating_sub(start))
                || self.lacks_little(source, start..size, &disk)
        };
        if size > LARGEST || !fits() {
            return fail(Errno::NOSPC);
        }
        let mut buffer = vec![0; BLOCK as usize];
        let mut next_data = 0;
        let mut hole = None;
        for offset in (start..size).step_by(BLOCK as usize) {
            if next_data < offset {
                next_data = match rustix::fs::seek(source, SeekFrom::Data(offset)) {
                    Err(Errno::NXIO) => u64::MAX,
                    found => found.unwrap_or(offset),
                };
            }
            let block = &mut buffer[..BLOCK.min(size - offset) as usize];
            let is_a_hole = block.len() as u64 == BLOCK && next_data >= offset + BLOCK;
            match hole {
                Some(hash) if is_a_hole => hashes.push(hash),
                _ => {
                    source.read_exact_at(block, offset)?;
                    hashes.push(self.put_object(block)?);
                    hole = hole.or(hashes.last().copied().filter(|_| is_a_hole));
                }
            }
        }
        let content = Content::Hashed(self.put_object(hashes.as_flattened())?);
        // A further write within one tick of the clock would leave the stamp as it is.
        if stat.is_settled() || self.known.get(&id_of(&stat)).is_some_and(|known| known.stamp == stat.stamp()) {
            self.known.insert(id_of(&stat), Known { stamp: stat.stamp(), content, size, unchanged: size });
        }
        Ok(content)
    }

    /// Whether the disk has room for those blocks of a file that are not stored yet.
    fn lacks_little(&self, source: &File, range: Range<u64>, disk: &Disk) -> bool {
        let mut buffer = vec![0; BLOCK as usize];
        let mut lacking = 0;
        for offset in range.clone().step_by(BLOCK as usize) {
            let block = &mut buffer[..BLOCK.min(range.end - offset) as usize];
            if source.read_exact_at(block, offset).is_err() {
                return false;
            }
            if !self.path(Content::Hashed(hash_of(block))).exists() {
                lacking += BLOCK;
            }
            if !disk.has_room_for(lacking) {
                return false;
            }
        }
        true
    }

    /// An object of the wrong size was torn by a crash, or is being written just now with these very bytes.
    fn put_object(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = hash_of(bytes);
        let path = self.path(Content::Hashed(hash));
        if !path.stat().is_ok_and(|stat| stat.size == bytes.len() as u64) {
            path.open(OFlags::CREATE | OFlags::WRONLY, 0o600)?.write_all(bytes)?;
            self.note_added(bytes.len() as u64);
        }
        Ok(hash)
    }

    /// The content of a large file that has not changed since it was stored.
    pub fn known_content(&self, stat: &Stat) -> Option<Content> {
        let known = self.known.get(&id_of(stat)).filter(|known| known.stamp == stat.stamp())?;
        (known.unchanged == stat.size && known.size == stat.size && self.path(known.content).exists())
            .then_some(known.content)
    }

    fn unchanged_blocks(&self, stat: &Stat) -> Vec<Hash> {
        let Some(known) = self.known.get(&id_of(stat)).filter(|known| known.stamp == stat.stamp()) else {
            return Vec::new();
        };
        let mut hashes = self.blocks(known.content, known.size).unwrap_or_default();
        hashes.truncate((known.unchanged / BLOCK) as usize);
        hashes
    }

    /// Notes a write that took a file from one state to the other, and left all before `offset` as it was.
    pub fn note_write(&self, before: &Stat, after: &Stat, offset: u64) {
        match self.known.get(&id_of(before)) {
            Some(known) if known.stamp == before.stamp() => {
                let unchanged = known.unchanged.min(offset).min(after.size);
                self.known.insert(id_of(after), Known { stamp: after.stamp(), unchanged, ..known });
            }
            Some(_) => self.forget(id_of(before)),
            None => {}
        }
    }

    /// Called for a file that is about to change in some other way.
    pub fn forget(&self, file_id: u64) {
        self.known.remove(&file_id);
    }

    /// The hashes of a content's blocks. A small or a moved file has none.
    pub fn blocks(&self, content: Content, size: u64) -> io::Result<Vec<Hash>> {
        match content {
            Content::Hashed(hash) if size > BLOCK => Ok(self.object(hash)?.as_chunks().0.to_vec()),
            _ => Ok(Vec::new()),
        }
    }

    fn object(&self, hash: Hash) -> io::Result<Vec<u8>> {
        let path = self.path(Content::Hashed(hash));
        let bytes = path.read()?;
        if hash_of(&bytes) == hash {
            return Ok(bytes);
        }
        // Without it, the next step that needs this content stores it again.
        optional(path.unlink())?;
        Err(io::Error::other("a stored version is damaged"))
    }

    /// Whether the file's own content is still here. A moved file loses its time if anything writes to it. One that a
    /// backup has copied may have lost it too, but is then another file, which nothing else has open.
    pub fn has(&self, file: &FileState) -> bool {
        let Some(stat) = file.content.and_then(|content| self.path(content).stat().ok()) else { return false };
        match file.content {
            Some(Content::Moved(..)) if id_of(&stat) == file.stamp.id() => Stamp::of(&stat) == file.stamp,
            Some(Content::Moved(..)) => stat.size == file.stamp.size(),
            _ => stat.size > 0,
        }
    }

    /// Fails at the first block that is not what was stored.
    pub fn open(&self, content: Content, size: u64) -> io::Result<Box<dyn Read + '_>> {
        Ok(match content {
            Content::Moved(..) => Box::new(self.path(content).open_to_read(OFlags::empty())?.take(size)),
            Content::Hashed(hash) if size <= BLOCK => Box::new(io::Cursor::new(self.object(hash)?)),
            Content::Hashed(_) => {
                let hashes = self.blocks(content, size)?.into_iter();
                Box::new(Blocks { contents: self, hashes, block: io::Cursor::default() })
            }
        })
    }
}

struct Blocks<'a> {
    contents: &'a Contents,
    hashes: std::vec::IntoIter<Hash>,
    block: io::Cursor<Vec<u8>>,
}

impl Read for Blocks<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64
            && let Some(hash) = self.hashes.next()
        {
            self.block = io::Cursor::new(self.contents.object(hash)?);
        }
        self.block.read(buffer)
    }
}

fn hash_of(bytes: &[u8]) -> Hash {
    let mut hash = Hash::default();
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut hash);
    hash
}

/// The name that `put` would give these bytes.
pub fn digest(mut source: impl Read, size: u64) -> io::Result<Content> {
    let mut buffer = vec![0; BLOCK.min(size) as usize];
    let mut hashes = Vec::new();
    for offset in (0..size).step_by(BLOCK as usize) {
        let block = &mut buffer[..BLOCK.min(size - offset) as usize];
        source.read_exact(block)?;
        hashes.push(hash_of(block));
    }
    Ok(Content::Hashed(if let [only] = hashes[..] { only } else { hash_of(hashes.as_flattened()) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(contents: &Contents, content: Content, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        contents.open(content, size as u64)?.read_to_end(&mut bytes).map(|_| bytes)
    }

    #[test]
    fn any_size_comes_back_and_a_changed_byte_costs_a_block() {
        let dir = tempfile::tempdir().unwrap();
        let contents = Contents::new(RootedPath::root(dir.path()).unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        for size in [1, BLOCK - 1, BLOCK, BLOCK + 1, 20 * BLOCK] {
            let file = tempfile::tempfile().unwrap();
            let mut bytes = vec![0; size as usize];
            // Its middle is a hole.
            file.set_len(size).unwrap();
            for offset in [0, size - 1] {
                bytes[offset as usize] = random.u8(1..);
                file.write_all_at(&[bytes[offset as usize]], offset).unwrap();
                let content = contents.put(&file, size).unwrap();
                assert_eq!(read(&contents, content, bytes.len()).unwrap(), bytes);
                assert_eq!(digest(&bytes[..], size).unwrap(), content);
                assert!(contents.take_added() <= 2 * BLOCK + PAGE);
            }
        }
    }

    #[test]
    fn a_damaged_object_is_an_error_and_is_stored_again() {
        let dir = tempfile::tempdir().unwrap();
        let contents = Contents::new(RootedPath::root(dir.path()).unwrap());
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(b"work", 0).unwrap();
        let content = contents.put(&file, 4).unwrap();
        std::fs::write(contents.path(content).path(), "junk").unwrap();
        assert!(read(&contents, content, 4).is_err());
        assert_eq!(read(&contents, contents.put(&file, 4).unwrap(), 4).unwrap(), b"work");
    }
}
