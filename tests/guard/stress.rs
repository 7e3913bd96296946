//! Many callers at once, on the same few names, by both paths and from outside.

use crate::support::{Fixture, again_inside, is_inside, main_path, write};
use fastrand::Rng;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

const BUSY_FOR: Duration = Duration::from_secs(5);
/// The last two are the worktree's own path in main.
const FOLDERS: [&str; 6] = ["", "a", "a/b", "node_modules", ".worktrees", ".worktrees/w1"];

fn any_path(rng: &mut Rng, top: &Path) -> PathBuf {
    let folder = top.join(rng.choice(FOLDERS).unwrap());
    if folder != top && rng.u8(..4) == 0 { folder } else { folder.join(rng.choice(["a", "b", "c"]).unwrap()) }
}

fn any_call(rng: &mut Rng, top: &Path) -> io::Result<()> {
    let (path, to) = (any_path(rng, top), any_path(rng, top));
    match rng.u8(..13) {
        0 | 1 => fs::write(path, vec![b'x'; rng.usize(..20_000)]),
        2 => fs::create_dir_all(path),
        3 | 4 => fs::rename(path, to),
        5 => Ok(renameat_with(CWD, path, CWD, to, RenameFlags::EXCHANGE)?),
        6 => fs::remove_file(path),
        7 => fs::remove_dir(path),
        8 => fs::hard_link(path, to),
        9 => fs::set_permissions(path, fs::Permissions::from_mode(0o755)),
        10 => fs::read_dir(path)?.try_for_each(|entry| entry?.metadata().map(drop)),
        // Without this, renames would nest the folders hundreds deep.
        11 => fs::remove_dir_all(path.join("a")),
        _ => fs::read(path).map(drop),
    }
}

/// Returns how many calls succeeded.
fn keep_busy(seed: u64, top: &Path) -> usize {
    let (mut rng, end, mut succeeded) = (Rng::with_seed(seed), Instant::now() + BUSY_FOR, 0);
    while Instant::now() < end {
        match any_call(&mut rng, top) {
            Ok(()) => succeeded += 1,
            Err(error) => assert!(![Some(libc::EIO), Some(libc::ENOTCONN)].contains(&error.raw_os_error()), "{error}"),
        }
    }
    succeeded
}

#[test]
fn concurrent_callers_neither_hang_nor_leave_a_stale_view() {
    if is_inside() {
        let tops = [env::current_dir().unwrap(), main_path()];
        return thread::scope(|scope| {
            for (seed, top) in (0..8).zip(tops.iter().cycle()) {
                scope.spawn(move || assert!(keep_busy(seed, top) > 0));
            }
        });
    }
    let f = Fixture::nested();
    ["a/b/c", "node_modules/a", "c"].iter().for_each(|path| write(f.main.join(path), path));
    f.treeguard(["mount"]).ok();
    let before = f.snapshot();
    let inside = again_inside(&f, &[]).limit(Duration::from_secs(90)).spawn();
    keep_busy(8, &f.wt);
    inside.wait().exits(0);
    f.assert_unchanged(&before);
    let look = r#"find . -path ./.git -prune -o -type d -printf '%p/\n' -o -printf '%p %s %m\n' | sort"#;
    assert_eq!(f.guarded(look), f.plain(look));
}
