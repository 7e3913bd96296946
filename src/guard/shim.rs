//! Shims: small files on `PATH` that stand for a program, and hand each start of it to treeguard.

use crate::error::{Context, Error, Result};
use crate::policy::Options;
use crate::sys::files;
use etcetera::BaseStrategy;
use rustix::fs::Access;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Starts the line of a shim that holds its options.
const MARK: &[u8] = b"\n# treeguard shim: ";
/// Passes from one shim to the next: how many lie above, the last one's pid, and how many programs it passed over.
pub const TRAIL: &str = "TREEGUARD_SHIM";
/// With this variable set, a shim only prints its name.
pub const PROBE: &str = "TREEGUARD_SHIM_PROBE";
const DEEPEST: u32 = 50;
/// The kernel reads no more of a script's first line.
const LONGEST_FIRST_LINE: usize = 255;
/// A guard starts these itself, and would wait for its own start.
const OWN_TOOLS: [&str; 3] = ["git", "treeguard", "fusermount3"];

pub struct Shim {
    path: PathBuf,
    pub options: Options,
}

/// The program that a shim stands for.
pub struct Real {
    pub path: PathBuf,
    /// The value of `TRAIL` for it.
    pub trail: String,
}

/// Writes the shims, and returns their folder. It is never removed, since a tmux server or a background job may
/// keep it on `PATH` for weeks; the same request always gives the same folder.
pub fn install(programs: &[OsString], options: &Options) -> Result<PathBuf> {
    for program in programs {
        check_name(program)?;
    }
    let binary = env::current_exe().context("cannot find treeguard's own file")?;
    let text = script(&binary, options)?;
    let mut names: Vec<_> = programs.iter().map(files::bytes).collect();
    names.sort();
    let name = files::hashed_name([text.clone(), names.join(&b'/')].concat());
    let cure = |error: Error| {
        error.hint("set XDG_DATA_HOME to a writable folder that allows programs, and has no `:` in its path")
    };
    let dirs = etcetera::choose_base_strategy().context("cannot find a folder for the shims").map_err(cure)?;
    let folder = dirs.data_dir().join("treeguard/shims").join(name);
    let step = format!("cannot put shims in {}", folder.display());
    env::join_paths([&folder]).context(&step).map_err(cure)?;
    programs.iter().try_for_each(|program| write(&folder, program, &text)).context(&step).map_err(cure)?;
    Ok(folder)
}

fn check_name(program: &OsStr) -> Result<()> {
    if Path::new(program).file_name() != Some(program) {
        return Err(Error::new(format!("{program:?} is not a program's name")).hint(
            "give the name that is looked up on PATH, such as `claude`; wrap a start by full path in `treeguard run`",
        ));
    }
    if OWN_TOOLS.iter().any(|tool| program == *tool) {
        return Err(Error::new(format!("{} cannot have a shim, since the guard itself runs it", program.display()))
            .hint("name the agent instead: all that it starts is guarded"));
    }
    Ok(())
}

/// `env` keeps the variables that a shell would drop. Were treeguard itself the interpreter, its removal would
/// make a search of `PATH` pass on to the unguarded program.
fn script(binary: &Path, options: &Options) -> Result<Vec<u8>> {
    let binary = files::bytes(binary);
    let through_env = [b"#!/usr/bin/env ", binary].concat();
    let fits = through_env.len() < LONGEST_FIRST_LINE && !binary.iter().any(|byte| b"=\n".contains(byte));
    let first_line = if fits { &through_env[..] } else { b"#!/bin/sh" };
    let quoted = shlex::bytes::try_quote(binary).context("cannot quote treeguard's path")?;
    let options = serde_json::to_vec(options).context("cannot write the options")?;
    Ok([first_line, MARK, &options, b"\nexec ", &quoted, b" \"$0\" \"$@\"\n"].concat())
}

fn write(folder: &Path, program: &OsStr, text: &[u8]) -> io::Result<()> {
    let path = folder.join(program);
    if !is_executable(&path) || fs::read(&path)? != text {
        fs::create_dir_all(folder)?;
        // It is closed before it gets its name: a file that is open for writing cannot be started.
        let new = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
        fs::write(&new, text)?;
        fs::set_permissions(&new, Permissions::from_mode(0o755))?;
        new.persist(&path)?;
    }
    Ok(rustix::fs::access(&path, Access::EXEC_OK)?)
}

impl Shim {
    /// `None` if the file is no shim.
    pub fn at(path: &Path) -> Option<Result<Self>> {
        (files::bytes(path).contains(&b'/') && kind_of(path) == Kind::Shim).then(|| {
            let step = format!("the shim {} is damaged", path.display());
            let text = files::read_limited(path, 1 << 20).context(&step)?;
            let line = text.split(|&byte| byte == b'\n').nth(1).and_then(|line| line.strip_prefix(&MARK[1..]));
            let options = serde_json::from_slice(line.unwrap_or_default())
                .context(&step)
                .map_err(|error| error.hint("run `treeguard shim` again"))?;
            Ok(Self { path: path.to_owned(), options })
        })
    }

    /// A symlink to a shim may have any name.
    pub fn program(&self) -> OsString {
        files::resolve(&self.path).file_name().unwrap_or_default().to_owned()
    }

    /// Looks along the present `PATH`. `None` if only shims have the name.
    pub fn real(&self) -> Result<Option<Real>> {
        let program = self.program();
        let pid = std::process::id();
        let trail = env::var(TRAIL).unwrap_or_default();
        let mut numbers = trail.split(':').map(|number| number.parse::<u32>().unwrap_or(0));
        let [depth, last_pid, passed] = [(); 3].map(|()| numbers.next().unwrap_or(0));
        let found = candidates(&program, self.path.parent(), &env::var_os("PATH").unwrap_or_default());
        if depth >= DEEPEST {
            let name = program.display();
            return Err(Error::new(format!("{name} has started itself through its shim {DEEPEST} times"))
                .hint(format!("a wrapper named {name} looks it up on PATH again: let that name the real program")));
        }
        // A version manager's script may become the first other program of its name, which is this shim again.
        let came_back = last_pid == pid
            && trail.splitn(4, ':').nth(3) == Some(&program.to_string_lossy())
            && found.get(passed as usize).is_some_and(|tried| kind_of(tried) == Kind::Script);
        let skip = if came_back { (passed as usize + 1).min(found.len() - 1) } else { 0 };
        let trail = format!("{}:{pid}:{skip}:{}", depth + 1, program.display());
        Ok(found.into_iter().nth(skip).map(|path| Real { path, trail }))
    }
}

/// Whether `PATH` has a real program of this name.
pub fn is_installed(program: &OsStr) -> bool {
    !candidates(program, None, &env::var_os("PATH").unwrap_or_default()).is_empty()
}

/// The real programs of that name. Those behind the shim come first: one in front of it may be what started it.
fn candidates(program: &OsStr, shim_folder: Option<&Path>, search_path: &OsStr) -> Vec<PathBuf> {
    let mut folders: Vec<_> = env::split_paths(search_path).collect();
    let own = folders.iter().position(|folder| Some(&**folder) == shim_folder);
    folders.rotate_left(own.unwrap_or(0));
    // An empty entry means the working directory.
    let paths = folders.iter().map(|folder| Path::new(".").join(folder).join(program));
    paths.filter(|path| is_executable(path) && kind_of(path) != Kind::Shim).collect()
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

#[derive(PartialEq, Eq)]
enum Kind {
    Shim,
    Script,
    Other,
}

fn kind_of(path: &Path) -> Kind {
    let mut start = Vec::new();
    if path.is_file() {
        let wanted = (LONGEST_FIRST_LINE + MARK.len()) as u64;
        let _ = File::open(path).and_then(|file| file.take(wanted).read_to_end(&mut start));
    }
    match memchr::memchr(b'\n', &start) {
        _ if !start.starts_with(b"#!") => Kind::Other,
        Some(end) if start[end..].starts_with(MARK) => Kind::Shim,
        _ => Kind::Script,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shim_keeps_its_options_wherever_the_binary_lies() {
        let folder = tempfile::tempdir().unwrap();
        let options = Options { id: Some("it's\n$(x)".into()), native: true, ..Options::default() };
        let long = "/long".repeat(60);
        for (binary, first_line) in
            [("/my tools/tg", "#!/usr/bin/env /my tools/tg\n"), ("/a=b/tg", "#!/bin/sh\n"), (&long, "#!/bin/sh\n")]
        {
            let text = script(binary.as_ref(), &options).unwrap();
            assert!(text.starts_with(first_line.as_bytes()), "{binary}");
            write(folder.path(), "agent".as_ref(), &text).unwrap();
            let shim = Shim::at(&folder.path().join("agent")).unwrap().unwrap();
            assert_eq!((&shim.options.id, shim.options.native), (&options.id, true));
        }
    }

    #[test]
    fn the_search_starts_behind_the_shim_and_passes_over_all_shims() {
        let top = tempfile::tempdir().unwrap();
        let folders = ["front", "shims", "older shims", "folder", "behind"].map(|name| top.path().join(name));
        let program = OsStr::new("agent");
        let shim = script("/tg".as_ref(), &Options::default()).unwrap();
        for (index, text) in [(0, &b"#!/bin/sh\n"[..]), (1, &shim), (2, &shim), (4, b"\x7fELF")] {
            write(&folders[index], program, text).unwrap();
        }
        fs::create_dir_all(folders[3].join(program)).unwrap();
        let found = candidates(program, Some(&folders[1]), &env::join_paths(&folders).unwrap());
        assert_eq!(found, [folders[4].join(program), folders[0].join(program)]);
    }

    #[test]
    fn only_a_plain_name_gets_a_shim() {
        for name in ["", ".", "..", "bin/claude", "claude/", "/claude", "git"] {
            assert!(check_name(name.as_ref()).is_err(), "{name:?}");
        }
        check_name("claude".as_ref()).unwrap();
    }
}
