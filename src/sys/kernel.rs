//! What the running kernel can do, where no flag tells of it. docs/install.md lists each feature with its version.

use std::sync::LazyLock;

/// Major and minor.
pub type Version = (u32, u32);

/// It brought `FUSE_HANDLE_KILLPRIV_V2` and `CLOSE_RANGE_CLOEXEC`.
pub const OLDEST: Version = (5, 11);

/// Set, it has a guard use no feature that the oldest kernel lacks, so that the fallbacks can be tested on any.
pub static ACTS_OLD: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TREEGUARD_OLD_KERNEL").is_some());

pub fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

/// A version that cannot be read counts as the oldest.
pub fn version(release: &str) -> Version {
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit()).map(|digits| digits.parse().ok());
    numbers.next().flatten().zip(numbers.next().flatten()).unwrap_or(OLDEST)
}

pub fn is_at_least(wanted: Version) -> bool {
    static RUNNING: LazyLock<Version> = LazyLock::new(|| if *ACTS_OLD { OLDEST } else { version(&release()) });
    *RUNNING >= wanted
}

#[test]
fn the_releases_of_distributions_are_read() {
    let releases = ["6.1.0-41-amd64", "6.19-rc1", "5.15.167.4-microsoft-standard-WSL2", "odd"];
    assert_eq!(releases.map(version), [(6, 1), (6, 19), (5, 15), OLDEST]);
}
