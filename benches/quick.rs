//! `cargo bench` runs the quick set of `benches/run`. Arguments after `--` go to that script in its place.

use std::os::unix::process::CommandExt;
use std::process::Command;

fn main() -> std::io::Result<()> {
    let mut args = Vec::from_iter(std::env::args_os().skip(1).filter(|word| word != "--bench"));
    if args.is_empty() {
        args.push("--quick".into());
    }
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/run"));
    Err(script.args(args).env("TREEGUARD", env!("CARGO_BIN_EXE_treeguard")).exec())
}
