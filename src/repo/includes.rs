//! The config files that git includes because of where the git folder lies.

use super::Git;
use super::config::Entry;
use crate::error::Result;
use crate::sys::files;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MatchedInclude {
    /// The entry that asks for it.
    pub entry: Entry,
    pub file: PathBuf,
    /// Whether that entry is in the repository's own config.
    pub local: bool,
}

/// The `includeIf "gitdir:…"` entries that hold in a checkout.
pub fn matched_includes(checkout: &Path) -> Result<Vec<MatchedInclude>> {
    let listing = Git::at(checkout).args(["config", "--list", "-z", "--show-scope", "--show-origin"]).run()?;
    let fields: Vec<&[u8]> = listing.split(|&byte| byte == 0).collect();
    let rows = fields.as_chunks::<3>().0;
    // Git lists an included file's entries right after the entry that includes it.
    let matched = rows.iter().zip(rows.iter().skip(1)).filter_map(|([scope, origin, text], [_, next, _])| {
        let cut = memchr::memchr(b'\n', text)?;
        let entry = Entry { name: text[..cut].to_vec(), value: Some(text[cut + 1..].to_vec()) };
        let file = files::path(next.strip_prefix(b"file:")?);
        let named = file.file_name() == files::path(&text[cut + 1..]).file_name();
        (entry.depends_on_git_dir() && named && next != origin).then(|| MatchedInclude {
            entry,
            file: checkout.join(file),
            local: *scope == b"local",
        })
    });
    Ok(matched.collect())
}
