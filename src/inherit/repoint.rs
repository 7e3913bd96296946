//! Launchers, shims and symlinks name main by its path. In a copy they must name the worktree.

use crate::sys::files;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use std::path::{Path, PathBuf};

/// A larger file is no launcher.
pub const LARGEST_FILE: u64 = 1 << 20;
/// Installers use `/bin/sh` for a longer first line, which older kernels cut off.
const LONGEST_SHEBANG: usize = 127;
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-').remove(b'~');

/// How a file writes a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Shell,
    /// In a string of Python or JSON.
    Code,
    /// On a line of its own, or in a line of Python that starts with `import`.
    PathLines,
    /// As a URL, in a package's record of its origin (PEP 610).
    DirectUrl,
}

impl Syntax {
    /// `None` for a file in which installers write no path. `is_virtualenv` is asked about the folder above a `bin`.
    pub fn of(rel: &Path, is_virtualenv: impl FnOnce(&Path) -> bool) -> Option<Self> {
        let dir = rel.parent()?;
        let name = files::bytes(rel.file_name()?);
        let is_finder = || name.ends_with(b".py") && memchr::memmem::find(name, b"editable").is_some();
        match files::bytes(dir.file_name()?) {
            b".bin" => Some(Self::Shell),
            b"bin" => is_virtualenv(dir.parent()?).then_some(Self::Shell),
            b"node_modules" if name.starts_with(b".pnpm-workspace-state") => Some(Self::Code),
            b"site-packages" if name.ends_with(b".pth") || name.ends_with(b".egg-link") => Some(Self::PathLines),
            b"site-packages" if is_finder() => Some(Self::Code),
            info if info.ends_with(b".dist-info") && name == b"direct_url.json" => Some(Self::DirectUrl),
            _ => None,
        }
    }
}

/// Pairs of folders: where a path started, and where it is to start. The longest that fits counts.
#[derive(Clone)]
pub struct Repointer(Vec<(PathBuf, PathBuf)>);

impl Repointer {
    /// `others` are the worktrees, whose paths stay as they are even where they lie in main.
    pub fn new(main: &Path, worktree: &Path, others: &[PathBuf]) -> Self {
        let unmoved = others.iter().map(|top| (top.clone(), top.clone()));
        Self(unmoved.collect()).with(main, worktree)
    }

    pub fn with(mut self, from: &Path, to: &Path) -> Self {
        self.0.push((from.to_owned(), to.to_owned()));
        self.0.sort_by_key(|(from, _)| std::cmp::Reverse(files::bytes(from).len()));
        self
    }

    pub fn path(&self, path: &Path) -> PathBuf {
        let moved = self.0.iter().find_map(|(from, to)| Some(files::join(to, files::within(path, from)?)));
        moved.unwrap_or_else(|| path.to_owned())
    }

    /// `None` if the file stays as it is.
    pub fn text(&self, text: &[u8], syntax: Syntax) -> Option<Vec<u8>> {
        if text.contains(&0) {
            return None;
        }
        let line = |(number, line): (usize, &[u8])| match syntax {
            Syntax::Shell if number == 0 && line.starts_with(b"#!") => self.shebang(line),
            Syntax::PathLines if !line.starts_with(b"import") => self.bare(line),
            Syntax::Shell => self.line(line, true),
            _ => self.line(line, false),
        };
        let new = match syntax {
            Syntax::DirectUrl => self.direct_url(text)?,
            _ => text.split_inclusive(|&byte| byte == b'\n').enumerate().flat_map(line).collect(),
        };
        (new != text).then_some(new)
    }

    fn bare(&self, line: &[u8]) -> Vec<u8> {
        let path = line.trim_ascii_end();
        [files::bytes(&self.path(files::path(path))), &line[path.len()..]].concat()
    }

    fn shebang(&self, line: &[u8]) -> Vec<u8> {
        let command = line[2..].trim_ascii();
        let moved = |(from, to): &(PathBuf, PathBuf)| {
            let rest = command.strip_prefix(files::bytes(from)).filter(|rest| rest.starts_with(b"/"))?;
            let (program, options) = rest.split_at(memchr::memchr(b' ', rest).unwrap_or(rest.len()));
            Some((from != to).then(|| ([files::bytes(to), program].concat(), options)))
        };
        let Some((program, options)) = self.0.iter().find_map(moved).flatten() else { return line.to_vec() };
        if program.len() + options.len() + 3 <= LONGEST_SHEBANG && !program.iter().any(u8::is_ascii_whitespace) {
            return [b"#!", &program[..], options, b"\n"].concat();
        }
        // The shell runs the second line, and Python takes it for the start of a string.
        let quoted = escape(&program, Some(b'\''), true);
        [b"#!/bin/sh\n'''exec' '", &quoted[..], b"'", options, b" \"$0\" \"$@\"\n' '''\n"].concat()
    }

    fn line(&self, line: &[u8], is_shell: bool) -> Vec<u8> {
        let mut new = Vec::with_capacity(line.len());
        let mut quote = None;
        let mut at = 0;
        while let Some(&byte) = line.get(at) {
            let starts_a_path =
                byte == b'/' && at.checked_sub(1).is_none_or(|before| b"\"' \t=:(".contains(&line[before]));
            let moved = |(from, to): &(PathBuf, PathBuf)| {
                let old = escape(files::bytes(from), quote.or(Some(b'\'')), is_shell);
                let next = line[at..].strip_prefix(&old[..])?.first();
                let ends =
                    next.is_none_or(|next| b"/\"':\r\n".contains(next) || (quote.is_none() && b" \t;)".contains(next)));
                ends.then(|| (old.len(), escape(files::bytes(to), quote, is_shell)))
            };
            if let Some((length, path)) = starts_a_path.then(|| self.0.iter().find_map(moved)).flatten() {
                new.extend(path);
                at += length;
                continue;
            }
            let length = if byte == b'\\' && !(is_shell && quote == Some(b'\'')) { 2 } else { 1 };
            match byte {
                _ if quote == Some(byte) => quote = None,
                b'"' | b'\'' if quote.is_none() => quote = Some(byte),
                _ => {}
            }
            new.extend(line[at..].iter().take(length));
            at += length;
        }
        new
    }

    fn direct_url(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut record: serde_json::Value = serde_json::from_slice(text).ok()?;
        let url = record.get_mut("url")?;
        let old: Vec<u8> = percent_decode_str(url.as_str()?.strip_prefix("file://")?).collect();
        let new = Some(self.path(files::path(&old))).filter(|new| files::bytes(new) != old)?;
        *url = format!("file://{}", percent_encode(files::bytes(&new), IN_URL)).into();
        serde_json::to_vec(&record).ok()
    }
}

/// The path as it is written within these quotes, or outside any.
fn escape(path: &[u8], quote: Option<u8>, is_shell: bool) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@,%".contains(byte) || !byte.is_ascii();
    if is_shell && quote.is_none() && !path.iter().all(is_plain) {
        return [b"'", &escape(path, Some(b'\''), true)[..], b"'"].concat();
    }
    let mut escaped = Vec::with_capacity(path.len());
    for &byte in path {
        match (is_shell, quote, byte) {
            (true, Some(b'\''), b'\'') => escaped.extend(b"'\"'\"'"),
            (true, Some(b'"'), b'"' | b'$' | b'`' | b'\\') => escaped.extend([b'\\', byte]),
            (false, Some(_), b'\n') => escaped.extend(b"\\n"),
            (false, Some(quote), _) if byte == quote || byte == b'\\' => escaped.extend([b'\\', byte]),
            _ => escaped.push(byte),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::fuzz;
    use std::process::Command;

    fn repointed(main: &str, worktree: &str, syntax: Syntax, text: &str) -> String {
        let others = [worktree.into(), Path::new(main).join(".w/other")];
        let new = Repointer::new(main.as_ref(), worktree.as_ref(), &others).text(text.as_bytes(), syntax);
        new.map_or(text.into(), |new| String::from_utf8(new).unwrap())
    }

    #[test]
    fn whole_paths_are_replaced_once() {
        let shim = |text| repointed("/r", "/r/.w/a", Syntax::Shell, text);
        assert_eq!(shim(r#"P="/r/n:/r:$P""#), r#"P="/r/.w/a/n:/r/.w/a:$P""#);
        for kept in ["P=/r/.w/a/n", "P=/r/.w/other/n", "P=/rr/n", "P=/x/r/n", "P='/r 2/n'", "P=$X/r", "a\0 /r/n"] {
            assert_eq!(shim(kept), kept);
        }
    }

    #[test]
    fn each_syntax_gets_its_own_quoting() {
        let text = |syntax, text| repointed("/my café", "/it's here", syntax, text);
        assert_eq!(text(Syntax::PathLines, "/my café/src\r\n/my café 2\n"), "/it's here/src\r\n/my café 2\n");
        assert_eq!(text(Syntax::PathLines, "import a; a.add('/my café')"), r"import a; a.add('/it\'s here')");
        assert_eq!(text(Syntax::Code, r#"{"/my café/a": 1}"#), r#"{"/it's here/a": 1}"#);
        assert_eq!(
            text(Syntax::DirectUrl, r#"{"url": "file:///my%20caf%C3%A9"}"#),
            r#"{"url":"file:///it%27s%20here"}"#
        );
    }

    #[test]
    fn a_shell_reads_any_worktrees_path_back() {
        for worktree in ["/plain", "/a b", "/it's", r#"/"$(exit)"`exit`\"#, "/a;b*"] {
            for (main, line) in
                [("/m", "V=/m/x"), ("/m", "V=\"/m/x\""), ("/m m", "V='/m m/x'"), ("/m'", r#"V='/m'"'"'/x'"#)]
            {
                let script = repointed(main, worktree, Syntax::Shell, line) + "; printf %s \"$V\"";
                let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
                assert_eq!(String::from_utf8_lossy(&printed), format!("{worktree}/x"), "{script}");
            }
        }
    }

    #[test]
    fn a_first_line_that_the_kernel_cannot_take_goes_through_the_shell() {
        let launcher = |worktree| repointed("/m", worktree, Syntax::Shell, "#!/m/v/bin/python -I\nrun()\n");
        assert_eq!(launcher("/w"), "#!/w/v/bin/python -I\nrun()\n");
        assert_eq!(launcher("/w w"), "#!/bin/sh\n'''exec' '/w w/v/bin/python' -I \"$0\" \"$@\"\n' '''\nrun()\n");
        assert!(launcher(&"/long".repeat(30)).starts_with("#!/bin/sh\n"));
    }

    #[test]
    fn only_the_files_of_installers_are_read() {
        let syntax = |path| Syntax::of(Path::new(path), |folder| folder == Path::new(".venv"));
        assert_eq!(syntax(".venv/bin/pytest"), Some(Syntax::Shell));
        assert_eq!(syntax("node_modules/.pnpm/a/node_modules/a/node_modules/.bin/a"), Some(Syntax::Shell));
        assert_eq!(syntax(".venv/lib/python3/site-packages/__editable___a_finder.py"), Some(Syntax::Code));
        assert_eq!([".env", "node_modules/a/bin/a", "models/a.pth", ".venv/pyvenv.cfg"].map(syntax), [None; 4]);
    }

    #[test]
    fn fuzzed_a_second_pass_changes_nothing() {
        let repointer = Repointer::new("/m".as_ref(), "/m/w".as_ref(), &["/m/w".into()]);
        let samples: [&[u8]; 2] =
            [b"#!/m/bin/python\nA=\"/m/a:/m\" B='/m' \\\n/m\nimport '/m'\n", br#"{"url":"file:///m"}"#];
        fuzz::damaged(&samples, &[b"/m", b"'", b"\"", b"\\", b"\n", b"#!", b" "], |input| {
            for syntax in [Syntax::Shell, Syntax::Code, Syntax::PathLines, Syntax::DirectUrl] {
                let Some(once) = repointer.text(input, syntax) else { continue };
                assert!(repointer.text(&once, syntax).is_none_or(|twice| !twice.windows(6).any(|it| it == b"/m/w/w")));
            }
        });
    }
}
