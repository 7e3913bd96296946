use crate::cli::{Cli, Context, output};
use crate::error::{Context as _, Result};
use clap::{Arg, Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Print the reference of all commands as Markdown, or write their man pages
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  treeguard manual --man ~/.local/share/man/man1")]
pub struct Manual {
    /// Write the man pages into this folder
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

impl Manual {
    pub fn run(self, context: &Context) -> Result<u8> {
        let Some(dir) = self.man.map(|dir| context.dir.join(dir)) else { return output::line(markdown()).map(|()| 0) };
        fs::create_dir_all(&dir)
            .and_then(|()| commands().iter().try_for_each(|command| write_man_page(command, &dir)))
            .context(format_args!("cannot write the man pages in {}", dir.display()))?;
        Ok(0)
    }
}

/// The program, then all its commands in the order of the help.
fn commands() -> Vec<Command> {
    fn with_children(command: &Command) -> Vec<Command> {
        let children = command.get_subcommands().filter(|child| !child.is_hide_set()).flat_map(with_children);
        [command.clone()].into_iter().chain(children).collect()
    }
    let mut program = Cli::command().disable_help_subcommand(true);
    program.build();
    let mut all = with_children(&program);
    all.sort_by_key(|command| crate::cli::help::shown_commands().position(|name| name == command.get_name()));
    all
}

fn name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn text(styled: Option<&clap::builder::StyledStr>) -> String {
    styled.map(ToString::to_string).unwrap_or_default()
}

/// What follows the options: the text before the examples, and their lines.
fn closing(command: &Command) -> (String, Vec<String>) {
    let after = text(command.get_after_long_help().or(command.get_after_help()));
    let (notes, examples) = after.split_once("Example:\n").or(after.split_once("Examples:\n")).unwrap_or((&after, ""));
    (notes.trim().into(), examples.lines().map(|line| line.strip_prefix("  ").unwrap_or(line).into()).collect())
}

fn write_man_page(command: &Command, dir: &Path) -> io::Result<()> {
    // The generator would run the examples' lines together.
    let (notes, examples) = closing(command);
    let plain = command.clone().after_long_help(None).after_help(None);
    let plain = if notes.is_empty() { plain } else { plain.after_help(notes) };
    let man = Man::new(plain).source(concat!("treeguard ", env!("CARGO_PKG_VERSION")));
    let mut page = fs::File::create(dir.join(man.get_filename()))?;
    man.render(&mut page)?;
    let mut section = Roff::new();
    section.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in examples {
        let _ = section.text([roman(line)]);
    }
    section.control("fi", []).to_writer(&mut page)
}

fn markdown() -> String {
    let commands = commands();
    let mut page = vec![
        "# Commands".into(),
        "`treeguard manual` generates this page from the help.".into(),
        table("command", commands.iter().skip(1).map(index_row)),
    ];
    for (index, command) in commands.iter().enumerate() {
        // What every command takes is listed once, with the program.
        let shown = |arg: &&Arg| !arg.is_hide_set() && (index == 0 || !(arg.is_global_set() || arg.get_id() == "help"));
        let usage = command.clone().render_usage().to_string();
        let usage: Vec<_> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
        let (notes, examples) = closing(command);
        page.extend([
            format!("## {}", name(command)),
            text(command.get_long_about().or(command.get_about())),
            format!("```text\n{}\n```", usage.join("\n")),
            table("argument", command.get_arguments().filter(shown).map(argument_row)),
            notes,
            format!("Example:\n\n```sh\n{}\n```", examples.join("\n")),
        ]);
    }
    page.retain(|part| !part.is_empty());
    page.join("\n\n")
}

fn index_row(command: &Command) -> [String; 2] {
    let link = format!("[`{}`](#{})", name(command).trim_start_matches("treeguard "), name(command).replace(' ', "-"));
    [link, text(command.get_about())]
}

fn argument_row(arg: &Arg) -> [String; 2] {
    let mut meaning = text(arg.get_long_help().or(arg.get_help()));
    if arg.get_action().takes_values() {
        for value in arg.get_possible_values().iter().filter(|value| !value.is_hide_set()) {
            let help = value.get_help().map(|help| format!(": {help}")).unwrap_or_default();
            meaning += &format!("<br>`{}`{help}", value.get_name());
        }
        if let [default] = arg.get_default_values() {
            meaning += &format!("<br>Default: `{}`", default.display());
        }
    }
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
    [format!("`{}{arg}`", short.unwrap_or_default()), meaning]
}

fn table(heading: &str, rows: impl Iterator<Item = [String; 2]>) -> String {
    let line =
        |row: [String; 2]| format!("\n| {} |", row.map(|cell| cell.replace('|', "\\|").replace('\n', " ")).join(" | "));
    let rows: String = rows.map(line).collect();
    if rows.is_empty() { rows } else { format!("| {heading} | meaning |\n| --- | --- |{rows}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_in_the_manual_is_current() {
        let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md")).unwrap_or_default();
        assert!(page.trim_end() == markdown(), "the page is stale; run `cargo run -q -- manual > docs/commands.md`");
    }

    #[test]
    fn every_help_has_an_example_of_its_command() {
        for command in commands() {
            let (_, examples) = closing(&command);
            let shows = |line: &String| name(&command).split(' ').all(|word| line.contains(word));
            assert!(examples.iter().any(shows), "`{} --help` has no example", name(&command));
        }
    }

    #[test]
    fn every_argument_is_explained() {
        for command in commands() {
            let bare: Vec<_> = command
                .get_arguments()
                .filter(|arg| !arg.is_hide_set() && arg.get_help().is_none())
                .map(Arg::get_id)
                .collect();
            assert!(bare.is_empty(), "`{} --help` does not explain {bare:?}", name(&command));
        }
    }
}
