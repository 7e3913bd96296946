//! The running kernel's version, for behaviour that no flag tells of.

use std::sync::LazyLock;

/// Major and minor. An unreadable version counts as the oldest.
pub static VERSION: LazyLock<(u32, u32)> =
    LazyLock::new(|| parse(&rustix::system::uname().release().to_string_lossy()).unwrap_or_default());

fn parse(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit()).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_releases_of_distributions_are_read() {
        let releases = ["6.1.0-41-amd64", "6.19-rc1", "5.15.167.4-microsoft-standard-WSL2", "odd"];
        assert_eq!(releases.map(super::parse), [Some((6, 1)), Some((6, 19)), Some((5, 15)), None]);
    }
}
