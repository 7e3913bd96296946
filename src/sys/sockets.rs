//! Other processes' sockets, as `/proc` shows them.

use std::fs;

/// For each table: the column that marks a socket which listens, that mark, and the column of its inode.
const TABLES: [(&str, usize, &str, usize); 3] = [("tcp", 3, "0A", 9), ("tcp6", 3, "0A", 9), ("unix", 3, "00010000", 6)];

/// Whether it waits for connections, over TCP or on a Unix socket.
pub fn listens(pid: u32) -> bool {
    let inode = |link: std::path::PathBuf| Some(link.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.to_owned());
    let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let own = Vec::from_iter(open.filter_map(|fd| inode(fs::read_link(fd.path()).ok()?)));
    let has_one = |(table, state, mark, inode): (&str, usize, &str, usize)| {
        String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/net/{table}")).unwrap_or_default()).lines().any(|row| {
            let column = |at| row.split_whitespace().nth(at).unwrap_or_default();
            column(state) == mark && own.iter().any(|own| own == column(inode))
        })
    };
    !own.is_empty() && TABLES.into_iter().rev().any(has_one)
}
