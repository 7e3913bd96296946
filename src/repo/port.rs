//! `TREEGUARD_PORT`: the first of ten ports that no other worker of the repository has.

use super::Worktree;
use crate::sys::files;
use std::fs::{self, File};
use std::path::Path;

const FILE: &str = "treeguard/port";
/// The blocks end below 32768, where the kernel's own choices begin.
const FIRST: u64 = 20_000;
const BLOCKS: u64 = 1200;
const BLOCK: u64 = 10;

/// The worker's port, if it has been given one.
pub fn assigned(worktree: &Worktree) -> Option<u16> {
    noted_in(&worktree.admin)
}

/// The worker keeps its port for as long as its worktree exists. A full disk does not stop a run over this.
pub fn assign(worktree: &Worktree) -> u16 {
    if let Some(port) = assigned(worktree) {
        return port;
    }
    let all = &if worktree.is_main() { worktree.admin.join("worktrees") } else { worktree.admin.with_file_name("") };
    let common = all.parent().map(Path::to_owned);
    let _alone = File::open(all).and_then(|folder| folder.lock().map(|()| folder));
    assigned(worktree).unwrap_or_else(|| {
        let taken: Vec<_> =
            files::children(all).iter().flatten().chain(&common).filter_map(|admin| noted_in(admin)).collect();
        // The search starts from the path, so that workers of different repositories seldom meet either.
        let port = first_free(files::stable_hash(files::bytes(&worktree.path)) % BLOCKS, &taken);
        let _ = files::replace(&worktree.admin.join(FILE), port.to_string().as_bytes(), 0o600);
        port
    })
}

/// For a worker that was removed and is back. Another may have been given its port meanwhile.
pub fn give_up_if_taken(worktree: &Worktree) {
    let all = files::children(worktree.admin.parent().unwrap_or(&worktree.admin)).unwrap_or_default();
    if all.iter().any(|admin| *admin != worktree.admin && noted_in(admin) == assigned(worktree)) {
        let _ = fs::remove_file(worktree.admin.join(FILE));
    }
}

fn first_free(start: u64, taken: &[u16]) -> u16 {
    let port = |block: u64| (FIRST + block % BLOCKS * BLOCK) as u16;
    (start..start + BLOCKS).map(port).find(|port| !taken.contains(port)).unwrap_or(port(start))
}

fn noted_in(admin: &Path) -> Option<u16> {
    fs::read_to_string(admin.join(FILE)).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_skips_taken_blocks_and_wraps_around() {
        assert_eq!(first_free(0, &[20_000, 20_010]), 20_020);
        assert_eq!(first_free(BLOCKS - 1, &[31_990]), 20_000);
    }
}
