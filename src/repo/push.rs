//! What a `git push` does to a remote's refs, and what its command line says of that.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Push {
    /// Its name, or else its URL with no user and password.
    pub remote: String,
    pub updates: Vec<Update>,
    pub stage: Stage,
    /// As the remote itself says, if it was asked.
    pub default_branch: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It would change nothing even if it were let through, so a refusal raises no alarm.
    Harmless,
    Wanted,
    /// No hook has stopped it.
    Sent,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Update {
    /// As the remote names it.
    pub name: String,
    /// `None` where there is no such ref.
    pub old: Option<String>,
    pub new: Option<String>,
    /// It deletes the ref, or the new commit does not have the old one.
    pub drops_commits: bool,
}

/// The arguments of a `git push`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Order {
    pub skips_hooks: bool,
    pub is_dry_run: bool,
    pub is_forced: bool,
    pub is_mirror: bool,
    /// It takes in branches that it does not name.
    pub is_sweeping: bool,
    pub remote: Option<String>,
    pub refspecs: Vec<String>,
}

const WITH_VALUES: [&str; 5] = ["-o", "--push-option", "--repo", "--receive-pack", "--exec"];

impl Order {
    /// `words` is git's whole command line. `None` unless it is a push.
    pub fn parse(words: &[Vec<u8>]) -> Option<Self> {
        let start = super::git::place_of_command(words.iter().skip(1).map(Vec::as_slice))? + 1;
        if words[start] != b"push" || !crate::sys::files::path(&words[0]).ends_with("git") {
            return None;
        }
        let turns_hooks_off = |word: &Vec<u8>| word.to_ascii_lowercase().starts_with(b"core.hookspath=");
        let mut order = Self { skips_hooks: words[..start].iter().any(turns_hooks_off), ..Self::default() };
        let mut rest = words[start + 1..].iter().map(|word| String::from_utf8_lossy(word));
        while let Some(word) = rest.next() {
            // Git takes any start of a long option that no other has.
            let name = word.split('=').next().unwrap_or_default();
            let is = |option: &str, shortest: usize| name.len() >= shortest && option.starts_with(name);
            let has = |letter| word.starts_with('-') && !word.starts_with("--") && word.contains(letter);
            if WITH_VALUES.contains(&&*word) {
                rest.next();
            } else if word.starts_with('-') {
                let is_sweeping = is("--mirror", 3) || is("--prune", 5);
                order.is_mirror |= is("--mirror", 3);
                order.skips_hooks |= is("--no-verify", 9);
                order.is_dry_run |= is("--dry-run", 4) || has('n');
                order.is_forced |=
                    is_sweeping || is("--delete", 4) || is("--force-with-lease", 7) || has('f') || has('d');
                order.is_sweeping |= is_sweeping || is("--all", 4) || is("--branches", 3);
            } else if order.remote.is_none() {
                order.remote = Some(word.into_owned());
            } else if !word.is_empty() {
                order.is_forced |= word.starts_with(['+', ':']);
                order.is_sweeping |= word.contains('*') || word.trim_start_matches('+') == ":";
                order.refspecs.push(word.into_owned());
            }
        }
        Some(order)
    }

    /// The names at the remote, as they were typed. `HEAD` stands for the branch that is checked out.
    pub fn destinations(&self) -> Vec<&str> {
        let named = self.refspecs.iter().filter_map(|refspec| refspec.trim_start_matches('+').rsplit(':').next());
        if self.refspecs.is_empty() { vec!["HEAD"] } else { named.collect() }
    }
}

/// A URL may hold a token.
pub fn without_credentials(remote: &str) -> String {
    match remote.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or(rest)),
        None => remote.to_owned(),
    }
}

#[test]
fn a_command_line_tells_whether_a_push_can_drop_commits_unseen() {
    let parse = |line: &str| Order::parse(&Vec::from_iter(line.split(' ').map(Vec::from)));
    assert_eq!(parse("git -C push status"), None);
    for (line, is_forced, skips_hooks, destinations) in [
        ("git push", false, false, &["HEAD"][..]),
        ("/bin/git -c core.hooksPath=x push -quf origin a:b c", true, true, &["b", "c"]),
        ("git push --no-verify -o force origin +a", true, true, &["a"]),
        ("git push --force-with-lease=a:1 --no-verbose origin", true, false, &["HEAD"]),
        ("git push --follow-tags --force-if-includes origin a", false, false, &["a"]),
        ("git push origin :a", true, false, &["a"]),
    ] {
        let order = parse(line).unwrap();
        assert_eq!(
            (order.is_forced, order.skips_hooks, &*order.destinations()),
            (is_forced, skips_hooks, destinations)
        );
    }
}
