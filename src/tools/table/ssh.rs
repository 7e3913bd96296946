//! ssh rejects a config file that belongs to neither root nor the user, and in a user namespace root's files
//! belong to nobody.

use crate::sys::{Stat, files, namespace};
use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use uzers::os::unix::UserExt;

const SYSTEM_FILES: [&str; 3] = ["/etc/ssh/ssh_config", "/usr/etc/ssh/ssh_config", "/usr/local/etc/ssh_config"];

/// The files to cover with copies that belong to the user. Call it outside the user namespace, where root's
/// files can be told from a stranger's: one that ssh rejects outside must stay rejected.
pub fn files_to_cover() -> Vec<PathBuf> {
    if namespace::is_root() {
        return Vec::new();
    }
    let homes: BTreeSet<_> = env::home_dir().into_iter().chain(home_on_record()).collect();
    let mut checked = BTreeSet::new();
    for home in &homes {
        let mut reader = Reader { home, seen: BTreeSet::new() };
        // ssh does not check who owns the system's own file, only those that it includes.
        for file in SYSTEM_FILES.map(Path::new) {
            reader.follow(file, file.parent().unwrap_or(file));
        }
        reader.visit(&home.join(".ssh/config"), &home.join(".ssh"));
        checked.append(&mut reader.seen);
    }
    let accepted = |stat: Stat| stat.is_file() && stat.uid == 0 && stat.mode & 0o022 == 0;
    checked.into_iter().filter(|file| Stat::of_path(file).is_ok_and(accepted)).collect()
}

/// ssh finds the user's file by this, whatever `HOME` says.
fn home_on_record() -> Option<PathBuf> {
    Some(uzers::get_user_by_uid(rustix::process::getuid().as_raw())?.home_dir().to_owned())
}

struct Reader<'a> {
    home: &'a Path,
    seen: BTreeSet<PathBuf>,
}

impl Reader<'_> {
    fn visit(&mut self, file: &Path, base: &Path) {
        if file.canonicalize().is_ok_and(|real| self.seen.insert(real)) {
            self.follow(file, base);
        }
    }

    /// Visits what the file includes for any host. A relative name starts at `base`.
    fn follow(&mut self, file: &Path, base: &Path) {
        let text = files::read_limited(file, 1 << 20).unwrap_or_default();
        for word in String::from_utf8_lossy(&text).lines().flat_map(included) {
            let matches = glob::glob(&self.pattern(&word, base)).into_iter().flatten().flatten();
            for file in matches {
                self.visit(&file, base);
            }
        }
    }

    fn pattern(&self, word: &str, base: &Path) -> String {
        let literal = |path: &Path| glob::Pattern::escape(&path.to_string_lossy());
        let mut pattern = String::new();
        let mut chars = word.chars();
        while let Some(next) = chars.next() {
            let part = match next {
                '~' if pattern.is_empty() => literal(self.home),
                '%' => match chars.next() {
                    Some('d') => literal(self.home),
                    Some('%') => "%".into(),
                    // The other tokens depend on the host.
                    _ => "*".into(),
                },
                '$' if chars.as_str().starts_with('{') => {
                    let name: String = chars.by_ref().skip(1).take_while(|&next| next != '}').collect();
                    crate::tools::path_in(&name).map(|value| literal(&value)).unwrap_or_default()
                }
                next => next.into(),
            };
            if !(part == "*" && pattern.ends_with('*')) {
                pattern.push_str(&part);
            }
        }
        if pattern.starts_with('/') { pattern } else { format!("{}/{pattern}", literal(base)) }
    }
}

/// The arguments of an `Include` line.
fn included(line: &str) -> Vec<String> {
    match line.trim_start().split_once([' ', '\t', '=']) {
        Some((keyword, rest)) if keyword.eq_ignore_ascii_case("include") => {
            shlex::Shlex::new(rest.trim().trim_start_matches('=')).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::put;

    #[test]
    fn includes_are_followed_in_every_spelling() {
        let top = tempfile::tempdir().unwrap();
        let home = top.path().canonicalize().unwrap().join("[home]");
        let config = "Include conf.d/*.conf \"~/with space\" # not-this\r\n#Include not-this\n\
            Host x\n\tINCLUDE = %d/hosts/%h%p\nIncludeNot not-this\ninclude=missing config\n";
        let wanted = [
            (".ssh/conf.d/a.conf", "Include deeper"),
            (".ssh/config", config),
            (".ssh/deeper", "Include conf.d/a.conf"),
            ("hosts/x22", ""),
            ("with space", ""),
        ];
        for (name, text) in wanted.iter().chain(&[(".ssh/not-this", "")]) {
            put(&home.join(name), text);
        }
        let mut reader = Reader { home: &home, seen: BTreeSet::new() };
        reader.visit(&home.join(".ssh/config"), &home.join(".ssh"));
        assert_eq!(Vec::from_iter(reader.seen), wanted.map(|(name, _)| home.join(name)));
    }
}
