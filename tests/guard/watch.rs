//! `treeguard watch`, in a real tmux.

use crate::support::{Fixture, eventually, read};

/// A tmux server of the fixture's own.
struct Terminal<'a>(&'a Fixture);

impl<'a> Terminal<'a> {
    fn running(f: &'a Fixture, columns: u32, command: &str) -> Self {
        let script =
            format!(r#"stty -g >"$T/before"; {command}; echo "status $?"; stty -g >"$T/after"; echo done; read x"#);
        let terminal = Self(f);
        terminal.tmux(&["new-session", "-d", "-x", &columns.to_string(), "-y", "24", "bash", "-c", &script]);
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        self.0.command("tmux").arg("-S").arg(self.0.top.join("tmux")).args(args).ok()
    }

    /// Waits for one line with all these words.
    #[track_caller]
    fn shows(&self, words: &[&str]) {
        let has_them = |line: &str| words.iter().all(|word| line.contains(word));
        eventually(&format!("a line has {words:?}"), || self.tmux(&["capture-pane", "-p"]).lines().any(has_them));
    }

    #[track_caller]
    fn ends_as_it_began(&self, status: &str) {
        self.shows(&["done"]);
        self.shows(&[status]);
        assert_eq!(read(self.0.top.join("before")), read(self.0.top.join("after")));
        assert_eq!(self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1");
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.0.command("tmux").arg("-S").arg(self.0.top.join("tmux")).arg("kill-server").run();
    }
}

#[test]
fn it_shows_workers_escapes_and_overlaps_as_they_come_wide_and_narrow() {
    let f = Fixture::nested();
    let terminal = Terminal::running(&f, 120, "treeguard watch");
    terminal.shows(&["w2", "idle"]);
    f.second_worker().guarded("echo x >>docs/guide.md; git commit -qam work");
    let worker =
        f.guard(&[], r#"echo x >"$MAIN/docs/.tmp"; mv "$MAIN/docs/.tmp" "$MAIN/docs/guide.md"; await end"#).spawn();
    terminal.shows(&["w1", "redirected", "write", "main:docs/guide.md -> w1:docs/guide.md"]);
    terminal.shows(&["w1", "running"]);
    terminal.shows(&["docs/guide.md", "w1, w2"]);
    terminal.tmux(&["resize-window", "-x", "52"]);
    terminal.shows(&["w1", "redirected  main:docs/guide.md"]);
    f.release("end");
    worker.wait().ok();
    terminal.tmux(&["send-keys", "q"]);
    terminal.ends_as_it_began("status 0");
}

#[test]
fn it_works_inside_a_guard() {
    let f = Fixture::nested();
    let terminal = Terminal::running(&f, 80, "treeguard run --quiet -- treeguard watch");
    terminal.shows(&["w1", "running"]);
    terminal.tmux(&["send-keys", "C-c"]);
    terminal.ends_as_it_began("status 0");
}

#[test]
fn a_signal_leaves_the_terminal_in_order() {
    let f = Fixture::nested();
    let terminal = Terminal::running(&f, 80, r#"sh -c 'echo $$ >"$T/pid"; exec treeguard watch'"#);
    terminal.shows(&["Workers (2)"]);
    f.plain(r#"kill "$(cat "$T/pid")""#);
    terminal.ends_as_it_began("status 143");
}

#[test]
fn without_a_terminal_it_points_to_the_commands_for_scripts() {
    Fixture::nested().treeguard(["watch"]).run().exits(2).says("log --follow --json");
}

#[test]
fn keys_show_the_selected_workers_diff_history_and_terminal() {
    let f = Fixture::nested();
    f.second_worker().guarded("echo second >README.md");
    let terminal = Terminal::running(&f, 120, "SHELL=/bin/sh treeguard watch");
    terminal.shows(&["w2", "idle"]);
    terminal.tmux(&["send-keys", "Tab"]);
    for (key, shown) in [("d", "+second"), ("h", "changed README.md")] {
        terminal.tmux(&["send-keys", key]);
        terminal.shows(&[shown]);
        terminal.shows(&["press Enter"]);
        terminal.tmux(&["send-keys", "Enter"]);
        terminal.shows(&["Workers (2)"]);
    }
    terminal.tmux(&["send-keys", "t"]);
    terminal.shows(&["press Enter"]);
    terminal.tmux(&["send-keys", "echo in $TREEGUARD_WORKER; exit", "Enter"]);
    terminal.shows(&["Workers (2)"]);
    terminal.tmux(&["send-keys", "q"]);
    terminal.ends_as_it_began("status 0");
    terminal.shows(&["in w2"]);
}
