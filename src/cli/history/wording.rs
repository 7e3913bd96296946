//! A step's command and changes in few words. All are safe to print.

use crate::cli::output;
use crate::fleet::history::Changes;
use crate::history::Effect;
use crate::words::count;
use std::path::PathBuf;

/// Past this many, names give way to a count.
const MOST_NAMED: usize = 3;

/// One line of at most `width` characters.
pub fn command(text: &str, width: usize) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    match line.char_indices().nth(width) {
        Some(_) => output::safe(&line.chars().take(width - 1).chain(['…']).collect::<String>()).into_owned(),
        None => output::safe(&line).into_owned(),
    }
}

pub fn names<'a>(paths: impl ExactSizeIterator<Item = &'a PathBuf>) -> String {
    let more = paths.len().saturating_sub(MOST_NAMED);
    let named = Vec::from_iter(paths.take(MOST_NAMED).map(|path| output::safe_path(path))).join(", ");
    if more > 0 { format!("{named} and {more} more") } else { named }
}

/// `added a.txt; removed 12 files; git: index`, with these verbs for what is added, changed and removed.
pub fn changes(changes: &Changes, verbs: [&str; 3]) -> Vec<String> {
    let of_effect = |(effect, verb): (Effect, &str)| {
        let paths = Vec::from_iter(changes.files.iter().filter(|it| it.change == effect).map(|it| &it.path));
        match paths.len() {
            0 => None,
            1..=MOST_NAMED => Some(format!("{verb} {}", names(paths.into_iter()))),
            many => Some(format!("{verb} {}", count(many, "file"))),
        }
    };
    let short = |name: &PathBuf| {
        let prefixes = [".git", "refs/heads", "refs"];
        prefixes.iter().find_map(|prefix| name.strip_prefix(prefix).ok()).unwrap_or(name).to_owned()
    };
    let git = Vec::from_iter(changes.git.iter().map(short));
    let git = (!git.is_empty()).then(|| format!("git: {}", names(git.iter())));
    [Effect::Added, Effect::Changed, Effect::Removed].into_iter().zip(verbs).filter_map(of_effect).chain(git).collect()
}
