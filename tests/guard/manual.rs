//! The manual's examples work, and print what it shows.
//!
//! Those of one page form one shell session, which starts in the project of `transcripts/shop.sh`:
//!
//! - In a "```console" block, each line after `$ ` is run, and must print the lines beneath it.
//! - A block that follows `<!-- printed by: COMMAND -->` is that command's output.
//! - A "```sh run" block, and `<!-- run: COMMAND -->`, must succeed.
//!
//! A "```toml run" block must be a valid policy. `transcripts/messages.md` is such a page, of further output and errors.
//! With `TREEGUARD_TEST_CAPTURE=1`, `cargo test manual::` writes the real output into the pages where it differs.

use crate::support::{Fixture, text};
use include_dir::{Dir, include_dir};
use std::ops::Range;
use std::path::Path;

// Built in, since the unprivileged user may not be able to read the checkout.
static DOCS: Dir = include_dir!("$CARGO_MANIFEST_DIR/docs");
const OTHERS: [(&str, &str); 2] = [
    ("README.md", include_str!("../../README.md")),
    ("tests/guard/transcripts/messages.md", include_str!("transcripts/messages.md")),
];
const SEPARATOR: char = '\x1e';

fn pages() -> Vec<(String, &'static str)> {
    let docs = DOCS.files().filter_map(|file| Some((format!("docs/{}", file.path().to_str()?), file.contents_utf8()?)));
    docs.chain(OTHERS.map(|(name, page)| (name.to_owned(), page))).collect()
}

struct Example<'a> {
    command: &'a str,
    /// Where the page has its output.
    output: Option<Range<usize>>,
}

fn examples(page: &str) -> Vec<Example<'_>> {
    let until = |from: usize, ends: &[&str]| {
        let found = ends.iter().filter_map(|end| page[from - 1..].find(end)).min();
        from..from + found.expect("a block has no end")
    };
    let (mut found, mut end, mut block) = (Vec::new(), 0, "");
    for line in page.split_inclusive('\n') {
        end += line.len();
        let hidden = |start| line.strip_prefix(start)?.strip_suffix(" -->\n");
        if let Some(kind) = line.strip_prefix("```") {
            block = kind.trim_end();
            found.extend((block == "sh run").then(|| Example { command: &page[until(end, &["\n```"])], output: None }));
        } else if let Some(command) = line.strip_prefix("$ ").filter(|_| block == "console") {
            found.push(Example { command, output: Some(until(end, &["\n$ ", "\n```"])) });
        } else if let Some(command) = hidden("<!-- run: ") {
            found.push(Example { command, output: None });
        } else if let Some(command) = hidden("<!-- printed by: ") {
            found.push(Example { command, output: Some(until(until(end + 1, &["\n"]).end, &["\n```"])) });
        }
    }
    found
}

/// Its words, less what differs from run to run: commits' IDs, and numbers of more than one digit such as times.
fn gist(output: &str) -> Vec<Vec<String>> {
    let varies = |part: &str| {
        (part.len() > 1 && part.starts_with(|c: char| c.is_ascii_digit()))
            || (part.len() >= 7 && part.chars().all(|c| c.is_ascii_hexdigit()))
    };
    let mask = |part: &str| {
        let name = part.trim_end_matches(|c: char| !c.is_alphanumeric());
        if varies(name) { part.replacen(name, "#", 1) } else { part.to_owned() }
    };
    let word = |word: &str| word.split_inclusive(|c: char| !c.is_alphanumeric()).map(mask).collect();
    output.lines().map(|line| line.split_whitespace().map(word).collect()).collect()
}

/// Runs a page's examples, and returns the page with each output that differs replaced.
fn as_it_really_is(page: &str) -> String {
    let (f, examples) = (Fixture::nested(), examples(page));
    // The manual shows the defaults.
    f.plain("rm ~/.config/treeguard/config.toml");
    let step = |Example { command, output }: &Example| match output {
        Some(_) => format!("printf '{SEPARATOR}'\n{{ {command}\n}} 2>&1 || true\n"),
        None => format!("{{ {command}\n}} >&2\n"),
    };
    let script = [include_str!("transcripts/shop.sh"), "set -o pipefail\n"].concat();
    let session = f.shell(&(script + &examples.iter().map(step).collect::<String>())).env_remove("TREEGUARD_LINGER");
    let printed = session.run().exits(0).stdout.replace(text(&f.home), "/home/me");
    let places = examples.into_iter().filter_map(|example| example.output);
    let mut page = page.to_owned();
    for (place, output) in Vec::from_iter(places.zip(printed.split(SEPARATOR).skip(1))).into_iter().rev() {
        if gist(&page[place.clone()]) != gist(output) {
            page.replace_range(place, output);
        }
    }
    page
}

#[test]
fn the_examples_print_what_the_manual_shows() {
    let mut pages = pages();
    pages.retain(|(_, page)| !examples(page).is_empty());
    assert!(pages.len() > OTHERS.len());
    for (name, page) in pages {
        eprintln!("page: {name}");
        let real = as_it_really_is(page);
        if real != page && std::env::var_os("TREEGUARD_TEST_CAPTURE").is_some() {
            std::fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join(name), real).unwrap();
            continue;
        }
        let first = page.lines().zip(real.lines()).find(|(shown, real)| shown != real);
        assert!(real == page, "{name} shows the first line, and the second was printed: {first:#?}");
    }
}

#[test]
fn the_policy_examples_are_valid() {
    let f = Fixture::nested();
    f.plain("mkdir -p ~/.cache/my-tool");
    let blocks = Vec::from_iter(pages().into_iter().flat_map(|(_, page)| page.split("```toml run\n").skip(1)));
    assert!(!blocks.is_empty());
    for rest in blocks {
        f.policy(rest.split_once("```").expect("a block has no end").0);
        f.guard(&[], "true").ok();
    }
}

#[test]
fn each_link_to_a_page_finds_it_and_its_heading() {
    let mut pages = pages();
    pages.push(("CHANGELOG.md".into(), include_str!("../../CHANGELOG.md")));
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|&c| c.is_alphanumeric() || " -_".contains(c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (name, page) in &pages {
        let links = page.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| link.starts_with('#') || link.contains(".md")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = Path::new(if file.is_empty() { name.as_str() } else { file }).file_name();
            let (_, target) = pages.iter().find(|(other, _)| Path::new(other).file_name() == file).expect(link);
            let has_heading = target.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            assert!(heading.is_empty() || has_heading, "{name} has the dead link {link}");
        }
    }
}
