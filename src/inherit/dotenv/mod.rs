//! Main's dotenv files name main's database. A worker's copy names one of its own, so that its reset wipes nothing.

mod databases;
mod parse;

use super::Record;
use crate::policy::Settings;
use crate::repo::{Repo, Worktree, port};
use crate::sys::files;
use parse::{Assignment, assignments};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A larger file is not rewritten.
pub const LARGEST: u64 = 1 << 20;
/// Postgres cuts a longer name off, which would take the worker's ending away.
const LONGEST_NAME: usize = 63;

pub fn is_dotenv(rel: &Path) -> bool {
    let name = rel.file_name().map_or(&b""[..], files::bytes);
    let is_named = [&b".env"[..], b".dev.vars"]
        .iter()
        .filter_map(|start| name.strip_prefix(*start))
        .any(|rest| matches!(rest, b"" | b"rc" | [b'.', ..]));
    (is_named || name.ends_with(b".env")) && !rel.ancestors().any(super::dependencies::has_dependency_name)
}

#[derive(Clone)]
pub struct Rewriter {
    /// As it can stand in any database's name.
    name: String,
    /// The `[env]` table, with all but `{main}` filled in.
    table: BTreeMap<String, String>,
}

impl Rewriter {
    pub fn new(worktree: &Worktree, settings: &Settings) -> Self {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '_' };
        let given = worktree.given_name();
        let mut name: String = given.chars().map(plain).collect();
        if !given.is_ascii() {
            name = short_hash(&given);
        }
        let fill = |(key, value): (&String, &String)| {
            let mut value = value.replace("{name}", &name);
            if value.contains("{port}") {
                value = value.replace("{port}", &port::assign(worktree).to_string());
            }
            (key.clone(), value)
        };
        Self { table: settings.env.iter().map(fill).collect(), name }
    }

    /// `None` if the file stays as it is. The keys of the table that the top `.env` lacks are added to it.
    pub fn rewrite(&self, rel: &Path, text: &[u8]) -> Option<Vec<u8>> {
        let all = assignments(text);
        let mut new = Vec::new();
        let mut copied = 0;
        for assignment in &all {
            if let Some(value) = self.value_for(assignment, &all) {
                new.extend(&text[copied..assignment.place.start]);
                new.extend(if assignment.is_quoted { value } else { quoted_if_needed(value, assignment.value) });
                copied = assignment.place.end;
            }
        }
        new.extend(&text[copied..]);
        let line_end: &[u8] = if text.ends_with(b"\r\n") { b"\r\n" } else { b"\n" };
        for (key, value) in &self.table {
            if rel == ".env" && !value.contains("{main}") && all.iter().all(|it| it.key != key) {
                if !new.is_empty() && !new.ends_with(b"\n") {
                    new.extend(line_end);
                }
                new.extend([key.as_bytes(), b"=", &quoted_if_needed(value.clone().into(), b""), line_end].concat());
            }
        }
        (new != text).then_some(new)
    }

    fn value_for(&self, assignment: &Assignment, all: &[Assignment]) -> Option<Vec<u8>> {
        if let Some(template) = self.table.get(assignment.key) {
            return Some(Vec::from_iter(template.split("{main}").map(str::as_bytes)).join(assignment.value));
        }
        let name = databases::name_in(assignment, all)?;
        let fits = name.len() + 1 + self.name.len() <= LONGEST_NAME;
        let ending = format!("_{}", if fits { self.name.clone() } else { short_hash(&self.name) });
        Some([&assignment.value[..name.end], ending.as_bytes(), &assignment.value[name.end..]].concat())
    }
}

fn short_hash(text: &str) -> String {
    files::hashed_name(text)[..8].to_owned()
}

/// A shell may read the file too. What main's value has without quotes needs none.
fn quoted_if_needed(value: Vec<u8>, mains: &[u8]) -> Vec<u8> {
    let is_safe = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.,:/@%+=".contains(byte) || mains.contains(byte);
    if value.iter().all(is_safe) { value } else { [b"\"", &value[..], b"\""].concat() }
}

/// A key that a worker's copy has with another value than main's file.
#[derive(PartialEq, Eq)]
pub struct OwnValue {
    pub file: PathBuf,
    pub key: String,
    pub mains: Vec<u8>,
    pub own: Vec<u8>,
}

/// Those that come of the rewriting, and not of the worker's edits.
pub fn own_values(repo: &Repo, worktree: &Worktree, settings: &Settings, record: &Record) -> Vec<OwnValue> {
    let rewriter = Rewriter::new(worktree, settings);
    let mut found = Vec::new();
    for (file, _) in record.copies().filter(|(root, _)| is_dotenv(root)) {
        let [mains, ours] =
            [repo.home(), &worktree.path].map(|top| files::read_limited(&top.join(file), LARGEST).unwrap_or_default());
        let all = assignments(&mains);
        let ours = assignments(&ours);
        for assignment in &all {
            let is_in_copy = |own: &Vec<u8>| ours.iter().any(|it| it.key == assignment.key && it.value == own);
            if let Some(own) =
                rewriter.value_for(assignment, &all).filter(|own| own != assignment.value && is_in_copy(own))
            {
                let key = assignment.key.to_owned();
                let mains = assignment.value.to_vec();
                found.push(OwnValue { file: file.to_owned(), key, mains, own });
            }
        }
    }
    found
}

/// A sentence for the person and for the agent. It has no value in it, since those hold passwords.
pub fn describe(values: &[OwnValue]) -> Option<String> {
    let in_one_file = |values: &[OwnValue]| {
        let keys = Vec::from_iter(values.iter().map(|value| value.key.as_str()));
        format!("{} in {}", keys.join(", "), crate::words::quoted(&values[0].file))
    };
    let places = Vec::from_iter(values.chunk_by(|one, next| one.file == next.file).map(in_one_file));
    (!places.is_empty()).then(|| {
        format!(
            "this worker has values of its own for {}; a database of such a name must first be made",
            places.join("; ")
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(table: &[(&str, &str)], text: &str) -> String {
        let table = table.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let new = Rewriter { name: "w1".into(), table }.rewrite(".env".as_ref(), text.as_bytes());
        new.map_or(text.into(), |new| String::from_utf8(new).unwrap())
    }

    /// `^` marks each place where the ending is to go.
    #[test]
    fn a_database_on_this_machine_gets_the_workers_name_and_nothing_else_changes() {
        for text in [
            "\u{feff}A=postgres://me:p@ss/w@localhost:5432/shop^?ssl=a/b\r\nB=1\r\n",
            "export  A = 'mysql+pymysql://root@127.0.0.1/shop^' # mine",
            "A=jdbc:postgresql://[::1]:5432/shop^ # note\nB=\"postgresql:///shop^\"\nC=mongodb://db/shop^",
            "DB_HOST=127.0.0.1\nDB_DATABASE=shop^\nTEST_DB_NAME=t^\nPGDATABASE=p^\nCOMPOSE_PROJECT_NAME=shop^",
            "POSTGRES_DB=shop^\nA=postgres://${POSTGRES_HOST}:5432/${POSTGRES_DB}\nB=postgres://localhost/${APP}^",
            "A=postgres://db.example.com/shop\nB=redis://localhost/0\nC=postgres://localhost\nD=mysql://localhost/",
            "DB_HOST=db.example.com\nDB_NAME=shop\nA=postgres://${DB_HOST}/shop\nIMDB_NAME=a\nAPP_NAME=a",
            "DB_CONNECTION=sqlite\nDB_DATABASE=shop\nDATABASE_NAME=dev.db\nMYSQL_DATABASE=\n# DB_NAME=shop",
            "KEY=\"first\nDB_NAME=shop\n\"\nDB_NAME=shop^",
        ] {
            assert_eq!(rewritten(&[], &text.replace('^', "")), text.replace('^', "_w1"));
        }
    }

    #[test]
    fn the_table_sets_a_key_and_can_keep_mains_value() {
        let table = [("DB_NAME", "{main}"), ("A", "{main} b"), ("NEW", "1"), ("LACKING", "{main}x")];
        assert_eq!(rewritten(&table, "DB_NAME=shop\nA=a # note"), "DB_NAME=shop\nA=\"a b\" # note\nNEW=1\n");
    }

    #[test]
    fn fuzzed_it_only_ever_adds_the_ending() {
        let sample: &[u8] = b"A='postgres://a@localhost/b?c'\nexport DB_NAME=\"a\\\"\" #b\nB=mysql://${H}/${DB_NAME}";
        crate::sys::fuzz::damaged(&[sample], &[b"\"", b"'", b"\\", b"=", b"\n", b"#", b"/", b"$", b"\xff"], |input| {
            let new = Rewriter { name: "w1".into(), table: BTreeMap::new() }.rewrite(".env".as_ref(), input);
            let new = String::from_utf8_lossy(new.as_deref().unwrap_or(input)).replace("_w1", "");
            assert_eq!(new, String::from_utf8_lossy(input));
        });
    }
}
