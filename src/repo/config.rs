//! Git config files as lists of entries.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// `name` is `section.subsection.key`, with the section and the key in lower case. No value means true.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub name: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

/// Each name with all its values. No values means that the name is unset.
pub type Values = BTreeMap<Vec<u8>, Vec<Option<Vec<u8>>>>;

#[derive(Debug, Clone, Default)]
pub struct Config(pub Vec<Entry>);

impl Entry {
    pub fn new(name: &str, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }

    pub fn is_include(&self) -> bool {
        self.name == b"include.path" || (self.name.starts_with(b"includeif.") && self.name.ends_with(b".path"))
    }

    pub fn is_true(&self) -> bool {
        self.value.as_deref().is_none_or(|value| git2::Config::parse_bool(value).unwrap_or(false))
    }
}

impl Config {
    /// The file's own entries, in order, without those of the files that it includes.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut entries = Vec::new();
        let config = git2::Config::open(path).map_err(invalid)?;
        let keep = |entry: &git2::ConfigEntry| {
            if entry.include_depth() == 0 {
                let value = entry.has_value().then(|| entry.value_bytes().to_vec());
                entries.push(Entry { name: entry.name_bytes().to_vec(), value });
            }
        };
        config.entries(None).and_then(|all| all.for_each(keep)).map_err(invalid)?;
        Ok(Self(entries))
    }

    pub fn last(&self, name: &str) -> Option<&[u8]> {
        let entry = self.0.iter().rfind(|entry| entry.name == name.as_bytes())?;
        Some(entry.value.as_deref().unwrap_or(b"true"))
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.last(name).is_some_and(|value| git2::Config::parse_bool(value).unwrap_or(false))
    }

    pub fn values(&self) -> Values {
        let mut values = Values::new();
        for entry in &self.0 {
            values.entry(entry.name.clone()).or_default().push(entry.value.clone());
        }
        values
    }

    /// The names that have other values here than in `base`.
    pub fn changes_from(&self, base: &Self) -> Values {
        let mut changes = self.values();
        for (name, values) in base.values() {
            if changes.entry(name.clone()).or_default() == &values {
                changes.remove(&name);
            }
        }
        changes
    }

    pub fn apply(&mut self, changes: &Values) {
        self.0.retain(|entry| !changes.contains_key(&entry.name));
        for (name, values) in changes {
            self.0.extend(values.iter().map(|value| Entry { name: name.clone(), value: value.clone() }));
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut text = Vec::new();
        let mut open = None;
        for Entry { name, value } in &self.0 {
            let (Some(first), Some(last)) = (memchr::memchr(b'.', name), memchr::memrchr(b'.', name)) else { continue };
            if open.replace(&name[..last]) != Some(&name[..last]) {
                let subsection =
                    if first < last { [b" ", &quoted(&name[first + 1..last])[..]].concat() } else { Vec::new() };
                text.extend([b"[", &name[..first], &subsection, b"]\n"].concat());
            }
            text.extend([b"\t", &name[last + 1..]].concat());
            if let Some(value) = value {
                let plain = value.trim_ascii() == value
                    && !value.iter().any(|byte| b"\"\\#;".contains(byte) || byte.is_ascii_control());
                text.extend([b" = ", &if plain { value.clone() } else { quoted(value) }[..]].concat());
            }
            text.push(b'\n');
        }
        text
    }
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' => quoted.extend([b'\\', byte]),
            b'\n' => quoted.extend(b"\\n"),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    quoted
}

/// Makes `changes` in a config file, and keeps the rest of its text.
pub fn edit(path: &Path, changes: &Values) -> io::Result<()> {
    let mut config = git2::Config::open(path).map_err(invalid)?;
    for (name, values) in changes {
        let name = str::from_utf8(name).map_err(io::Error::other)?;
        match config.remove_multivar(name, ".*") {
            Err(error) if error.code() != git2::ErrorCode::NotFound => return Err(invalid(error)),
            _ => {}
        }
        for value in values {
            let value = str::from_utf8(value.as_deref().unwrap_or(b"true")).map_err(io::Error::other)?;
            // No old value matches this pattern, so each new one is added.
            config.set_multivar(name, "$^.", value).map_err(invalid)?;
        }
    }
    Ok(())
}

fn invalid(error: git2::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error.message().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back_the_same() {
        let values: [&[u8]; 7] = [b"plain", b" spaced ", b"a#b;c", b"q\"uo\\te", b"two\nlines", b"\xff\xfe", b""];
        let mut config = Config(values.iter().map(|value| Entry::new("alias.Sub \"x\".y.key", *value)).collect());
        config.0.push(Entry { name: b"core.flag".to_vec(), value: None });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), config.to_bytes()).unwrap();
        assert_eq!(Config::read(file.path()).unwrap().0, config.0);
    }

    #[test]
    fn changes_carry_over_to_a_newer_base() {
        let base = Config(vec![Entry::new("a.kept", "1"), Entry::new("a.gone", "1"), Entry::new("a.set", "1")]);
        let edited = Config(vec![Entry::new("a.kept", "1"), Entry::new("a.set", "2")]);
        let mut newer = Config(vec![Entry::new("a.kept", "3"), Entry::new("a.gone", "1"), Entry::new("a.set", "1")]);
        newer.apply(&edited.changes_from(&base));
        assert_eq!(newer.0, [Entry::new("a.kept", "3"), Entry::new("a.set", "2")]);
    }
}
