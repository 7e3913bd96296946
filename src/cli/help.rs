//! The program's own help, which lists the commands by the user's job, and what it suggests after a slip.

use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind};

const GROUPS: [(&str, &[&str]); 6] = [
    ("An ordinary day", &["setup", "history", "undo", "new", "status", "diff", "merge"]),
    ("Run agents", &["run", "attach", "stop", "watch", "try"]),
    ("Bring work home, or back", &["sync", "remove", "clean", "restore", "private"]),
    ("Find out what strayed", &["log", "why", "scan"]),
    ("For scripts and orchestrators", &["shim", "mount", "unmount", "mcp", "approve"]),
    ("This machine", &["doctor", "completions", "manual"]),
];

/// Those that the help lists, in its order.
pub fn shown_commands() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().flat_map(|(_, names)| names.iter().copied())
}

pub fn grouped(program: Command) -> Command {
    let heading = *program.get_styles().get_header();
    let literal = *program.get_styles().get_literal();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for (job, names) in GROUPS {
        template += &format!("{heading}{job}:{heading:#}\n");
        for name in names {
            let about = program.find_subcommand(name).and_then(Command::get_about).cloned().unwrap_or_default();
            template += &format!("  {literal}{name:<13}{literal:#}{about}\n");
        }
        template.push('\n');
    }
    program.help_template(format!("{template}{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
}

/// Clap would also suggest the commands that only treeguard itself runs.
pub fn without_hidden_commands(mut slip: clap::Error) -> clap::Error {
    if let Some(ContextValue::Strings(mut names)) = slip.remove(ContextKind::SuggestedSubcommand) {
        names.retain(|name| shown_commands().any(|shown| shown == name));
        if !names.is_empty() {
            slip.insert(ContextKind::SuggestedSubcommand, ContextValue::Strings(names));
        }
    }
    slip
}

/// For `new cart claude` and `undo cart src/app.py`, where the usage line has words that must follow a `--`.
pub fn with_separator_tip(mut slip: clap::Error) -> clap::Error {
    let text_of = |kind| slip.get(kind).map(ToString::to_string).unwrap_or_default();
    let word = text_of(ContextKind::InvalidArg);
    if slip.kind() == ErrorKind::UnknownArgument
        && !word.starts_with('-')
        && text_of(ContextKind::Usage).contains("[-- ")
    {
        let tip = format!("put `--` before '{word}'");
        slip.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    slip
}
