//! One policy file: its keys, and errors that point at the mistake.

use super::git_table::is_another_tools;
use super::refs::OwnPatterns;
use super::settings::{DotGit, Hook, InMain, Moment, OnEscape, Settings};
use crate::error::{Context, Error, Result};
use crate::repo::Repo;
use crate::sys::files;
use crate::sys::optional;
use crate::words::nearest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use toml::Spanned;

const LARGEST_FILE: u64 = 1 << 20;
/// One block of the store. A smaller number lacks its unit.
const SMALLEST_HISTORY: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    User,
    /// It came with a clone, so it may be someone else's text.
    Repository,
}

type List = Vec<Spanned<String>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    #[serde(deserialize_with = "as_typed")]
    on_escape: Option<OnEscape>,
    #[serde(deserialize_with = "as_typed")]
    dot_git: Option<DotGit>,
    block: List,
    own: List,
    inherit: List,
    #[serde(deserialize_with = "as_typed")]
    inherit_links: Option<bool>,
    share: List,
    native: List,
    private: List,
    protect: List,
    hide: List,
    #[serde(deserialize_with = "as_typed")]
    in_main: Option<InMain>,
    worktrees: Option<Spanned<String>>,
    env: BTreeMap<String, Spanned<toml::Value>>,
    hooks: HookKeys,
    history_size: Option<Spanned<bytesize::ByteSize>>,
    #[serde(deserialize_with = "as_typed")]
    history_days: Option<u32>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HookKeys {
    post_create: Option<String>,
    pre_merge: Option<String>,
    post_merge: Option<String>,
    pre_remove: Option<String>,
}

/// People write `"Redirect"` for `"redirect"`, and put quotes around a number or a boolean.
fn as_typed<'de, D: Deserializer<'de>, T: DeserializeOwned>(from: D) -> std::result::Result<Option<T>, D::Error> {
    let mut value = toml::Value::deserialize(from)?;
    if let Some(text) = value.as_str().map(|text| text.trim().to_lowercase()) {
        value = text.parse().unwrap_or(toml::Value::String(text));
    }
    T::deserialize(value).map(Some).map_err(|error| serde::de::Error::custom(error.message()))
}

pub struct PolicyFile {
    path: PathBuf,
    origin: Origin,
    text: String,
    keys: Keys,
}

impl PolicyFile {
    pub fn read(path: &Path, origin: Origin) -> Result<Option<Self>> {
        let bytes = read_if_named(path)
            .context(format_args!("cannot read {}", path.display()))
            .map_err(|error| error.hint("a policy is a small TOML file: mend it, or remove it to use the defaults"))?;
        let Some(bytes) = bytes else { return Ok(None) };
        let text = String::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
            .ok_or_else(|| Error::new(format!("{} is not UTF-8 text", path.display())).hint("save it as UTF-8"))?;
        let mut file = Self {
            path: path.to_owned(),
            origin,
            text: text.trim_start_matches('\u{feff}').to_owned(),
            keys: Keys::default(),
        };
        file.keys = toml::from_str(&file.text).map_err(|error| file.explain(&error))?;
        Ok(Some(file))
    }

    /// Lists add to what the settings hold; single values replace it.
    pub fn apply(&self, settings: &mut Settings, repo: &Repo) -> Result<()> {
        let keys = &self.keys;
        settings.on_escape = keys.on_escape.unwrap_or(settings.on_escape);
        settings.inherit_links = keys.inherit_links.unwrap_or(settings.inherit_links);
        if let Some(size) = &keys.history_size {
            settings.history_size = size.get_ref().as_u64();
            if (1..SMALLEST_HISTORY).contains(&settings.history_size) {
                let problem = format!("a history of {} bytes could keep nothing", settings.history_size);
                return Err(self
                    .mistake(size.span().start, &problem)
                    .hint("add a unit, as in `history_size = \"500 MB\"`"));
            }
        }
        settings.history_days = keys.history_days.unwrap_or(settings.history_days);
        settings.dot_git = keys.dot_git.unwrap_or(settings.dot_git);
        settings.in_main = keys.in_main.unwrap_or(settings.in_main);
        for (list, patterns) in [
            (&keys.block, &mut settings.block),
            (&keys.inherit, &mut settings.inherit),
            (&keys.hide, &mut settings.hide),
        ] {
            for pattern in list {
                patterns.push(self.path_pattern(pattern, repo)?);
            }
        }
        for pattern in &keys.own {
            settings.own.push(self.branch_pattern(pattern)?);
        }
        for folder in &keys.share {
            match self.git_folder(folder, repo)? {
                Some(rel) => settings.share_in_git.push(rel),
                None => settings.share.push(self.inner_folder(folder, repo)?),
            }
        }
        for folder in &keys.native {
            settings.native.push(self.inner_folder(folder, repo)?);
        }
        for (list, folders) in [(&keys.private, &mut settings.private), (&keys.protect, &mut settings.protect)] {
            for folder in list {
                folders.push(files::resolve(&repo.home().join(self.expanded(folder.get_ref(), folder)?)));
            }
        }
        if let Some(folder) = &keys.worktrees {
            settings.worktrees = Some(self.worktrees_folder(folder, repo)?);
        }
        for (key, value) in &keys.env {
            settings.env.insert(key.clone(), self.dotenv_value(key, value)?);
        }
        let HookKeys { post_create, pre_merge, post_merge, pre_remove } = &keys.hooks;
        for (moment, command) in Moment::ALL.into_iter().zip([post_create, pre_merge, post_merge, pre_remove]) {
            if let Some(command) = command.clone() {
                settings.hooks.retain(|hook| hook.moment != moment);
                let needs_approval = self.origin == Origin::Repository;
                settings.hooks.extend((!command.trim().is_empty()).then_some(Hook { moment, command, needs_approval }));
            }
        }
        Ok(())
    }

    /// The file may be someone else's text, and a shell may read the dotenv file, so a value can run no command.
    fn dotenv_value(&self, key: &str, value: &Spanned<toml::Value>) -> Result<String> {
        let mistake = |what: &str| self.mistake(value.span().start, &format!("`{key}` {what}"));
        if is_top_level(key) {
            return Err(mistake("is a setting").hint("move it above `[env]`, since all below that is a variable"));
        } else if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(mistake("is no variable's name").hint("use letters, digits and `_`"));
        }
        let text = match value.get_ref() {
            toml::Value::String(text) => text.clone(),
            toml::Value::Integer(number) => number.to_string(),
            toml::Value::Boolean(truth) => truth.to_string(),
            _ => return Err(mistake("is not text").hint("put its value in quotes")),
        };
        let rest = ["{name}", "{port}", "{main}"].iter().fold(text.clone(), |rest, word| rest.replace(word, ""));
        if rest.contains(|letter: char| letter.is_control() || "{}$`\"'\\".contains(letter)) {
            return Err(mistake("has a value that cannot go into a dotenv file")
                .hint("use `{name}`, `{port}`, `{main}` and plain text, with no quote, backslash or `$`"));
        }
        Ok(text)
    }

    fn worktrees_folder(&self, folder: &Spanned<String>, repo: &Repo) -> Result<PathBuf> {
        if folder.get_ref().replace("${", "").replace("{repo}", "").replace("{name}", "").contains('{') {
            let unknown = format!("`{}` has an unknown placeholder", folder.get_ref());
            return Err(self.mistake(folder.span().start, &unknown).hint("there are `{repo}` and `{name}`"));
        }
        let name = repo.name().to_string_lossy();
        let path =
            files::resolve(&repo.home().join(self.expanded(&folder.get_ref().replace("{repo}", &name), folder)?));
        if path != repo.home() && !path.starts_with(&repo.common) && !folder.get_ref().contains('\0') {
            return Ok(path);
        }
        Err(self
            .mistake(folder.span().start, &format!("`{}` cannot hold worktrees", folder.get_ref()))
            .hint("name a folder of their own outside the git folder, such as `../{repo}.{name}`"))
    }

    /// `text` with a leading `~` and its variables replaced, as a shell would.
    fn expanded(&self, text: &str, place: &Spanned<String>) -> Result<PathBuf> {
        shellexpand::full(text).map(|path| PathBuf::from(&*path)).map_err(|unset| {
            self.mistake(place.span().start, &format!("`{text}` names ${}, which is not set", unset.var_name))
                .hint("set that variable, or write the path out")
        })
    }

    /// Gitignore syntax has no `./`, `~` or full path, and such a line would match nothing. So it is rewritten.
    fn path_pattern(&self, pattern: &Spanned<String>, repo: &Repo) -> Result<String> {
        let typed = pattern.get_ref();
        let (sign, text) = typed.strip_prefix('!').map_or(("", typed.as_str()), |rest| ("!", rest));
        let first = text.split('/').next().unwrap_or_default();
        let is_from_home = matches!(first, "~" | "$HOME" | "${HOME}");
        let path = if is_from_home { self.expanded(text, pattern)? } else { text.into() };
        let outside = || {
            self.mistake(pattern.span().start, &format!("`{typed}` lies outside the main checkout"))
                .hint("give a path relative to the checkout's top; `private` takes folders outside it")
        };
        let rel = match within_checkout(&path, repo) {
            Some(rel) => Some(rel),
            None if first == "." && !path.iter().any(|name| name == "..") => Some(files::normalize(&path)),
            None if is_from_home || path.iter().any(|name| name == "..") || is_elsewhere(&path, repo) => {
                return Err(outside());
            }
            None => None,
        };
        let line = match rel {
            Some(rel) if rel.as_os_str().is_empty() => format!("{sign}/*"),
            Some(rel) => format!("{sign}/{}{}", rel.display(), if text.ends_with('/') { "/" } else { "" }),
            None => typed.clone(),
        };
        match ignore::gitignore::GitignoreBuilder::new(".").add_line(None, &line) {
            Ok(_) => Ok(line),
            Err(cause) => {
                Err(self.mistake(pattern.span().start, &cause.to_string()).hint("write it as a line of a .gitignore"))
            }
        }
    }

    fn branch_pattern(&self, pattern: &Spanned<String>) -> Result<String> {
        let text = pattern.get_ref().strip_prefix("refs/heads/").unwrap_or(pattern.get_ref());
        OwnPatterns::new(&[text.to_owned()]).map(|_| text.to_owned()).map_err(|cause| {
            self.mistake(pattern.span().start, &format!("`{text}` is no pattern: {}", cause.kind()))
                .hint("name a branch, with `*` for any text, as in `stack/*`")
        })
    }

    /// For a `share` folder in `.git`, its path there.
    fn git_folder(&self, folder: &Spanned<String>, repo: &Repo) -> Result<Option<PathBuf>> {
        let typed = self.expanded(folder.get_ref(), folder)?;
        let path = files::normalize(&typed);
        let Ok(rel) = path.strip_prefix(".git").or_else(|_| path.strip_prefix(&repo.common)) else { return Ok(None) };
        if rel.iter().next().is_some_and(|top| is_another_tools(files::bytes(top)))
            && !typed.iter().any(|it| it == "..")
        {
            return Ok(Some(rel.to_owned()));
        }
        Err(self
            .mistake(folder.span().start, &format!("`{}` is git's own, and cannot be shared", folder.get_ref()))
            .hint("in `.git`, name only the folder of another tool, such as `.git/annex`"))
    }

    /// The file may be someone else's text, so its folders cannot leave the repository or name `.git`.
    fn inner_folder(&self, folder: &Spanned<String>, repo: &Repo) -> Result<PathBuf> {
        let typed = self.expanded(folder.get_ref(), folder)?;
        let path = &within_checkout(&typed, repo).unwrap_or(typed);
        let inner = path.components().all(|part| {
            part == Component::CurDir || matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"))
        });
        let plain = files::normalize(path);
        if inner && !files::bytes(&plain).is_empty() {
            return Ok(plain);
        }
        Err(self
            .mistake(folder.span().start, &format!("`{}` is not a folder within the checkout", folder.get_ref()))
            .hint("give a path relative to the checkout's top, with no `..` and no `.git`"))
    }

    fn explain(&self, error: &toml::de::Error) -> Error {
        let start = error.span().map_or(0, |span| span.start);
        let message = error.message().trim();
        // Serde quotes the unknown word first, and the known ones after it.
        let mut quoted = message.split('`').skip(1).step_by(2);
        if message.starts_with("unknown ")
            && let Some(word) = quoted.next()
        {
            let known = Vec::from_iter(quoted);
            let what = if message.starts_with("unknown field") { "key" } else { "value" };
            let hint = match nearest(word, known.iter().copied()) {
                _ if what == "key" && is_top_level(word) => {
                    "move it above `[hooks]`, since all below that is a hook".into()
                }
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("choose one of {}", known.join(", ")),
            };
            return self.mistake(start, &format!("unknown {what} `{word}`")).hint(hint);
        }
        let line = self.text.lines().nth(self.line_of(start) - 1).unwrap_or_default();
        let line: String = line.trim().chars().take(80).collect();
        if message.ends_with("expected u32") {
            return self
                .mistake(start, "this must be a whole number")
                .hint(format!("mend `{line}`, as in `history_days = 7`"));
        }
        self.mistake(start, message)
            .hint(format!("mend `{line}`; text goes in quotes, and a list in brackets, as in `block = [\"docs/\"]`"))
    }

    fn line_of(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }

    fn mistake(&self, offset: usize, what: &str) -> Error {
        Error::new(format!("{}, line {}: {what}", self.path.display(), self.line_of(offset)))
    }
}

/// `None` only if nothing has that name. A symlink that leads nowhere is a file that cannot be read.
pub fn read_if_named(path: &Path) -> std::io::Result<Option<Vec<u8>>> {
    optional(path.symlink_metadata())?.map(|_| files::read_limited(path, LARGEST_FILE)).transpose()
}

fn is_top_level(key: &str) -> bool {
    let alone = toml::Table::from_iter([(key.to_owned(), 0.into())]);
    !alone.try_into::<Keys>().is_err_and(|error| error.message().starts_with("unknown field"))
}

/// For a full path in the main checkout, the path within it.
fn within_checkout(path: &Path, repo: &Repo) -> Option<PathBuf> {
    // Only the way to the checkout may pass through symlinks: those in it are named, not followed.
    let top = path.ancestors().filter(|top| top.is_absolute() && files::resolve(top) == repo.home()).last()?;
    let rel = path.strip_prefix(top).ok().filter(|rel| !rel.iter().any(|name| name == ".."))?;
    Some(files::normalize(rel))
}

/// In gitignore syntax `/a/b` starts at the checkout's top. It is meant as a full path if only the disk has `/a/b`.
fn is_elsewhere(path: &Path, repo: &Repo) -> bool {
    let two: PathBuf = path.components().take(3).collect();
    let first = path.iter().nth(1).unwrap_or_default();
    path.is_absolute() && two.iter().count() == 3 && two.exists() && !repo.home().join(first).exists()
}
