use crate::cli::describe;
use crate::cli::terminal::Terminal;
use crate::cli::{Context, output};
use crate::error::{Context as _, Result};
use crate::fleet::Fleet;
use crate::guard::{self, Control, at};
use crate::policy::{Decision, Options, Rule, Settings, Verdict};
use crate::repo::{Repo, Worktree};
use crate::sys::files;
use crate::view::Inspector;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const UNGUARDED: Rule = Rule {
    name: "unguarded",
    reason: "it lies outside the repository, where writes are neither guarded nor logged",
    setting: Some("private"),
};

/// Tell what would become of a write to a path, and why
///
/// The answer is for this worktree's worker, with the options of its running guard. In the main checkout it is
/// for the worker in whose worktree PATH lies, or else for any new worker.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  treeguard why .env\n  treeguard why --worker BUG-779 .git/refs/heads/main")]
pub struct Why {
    /// It need not exist
    path: PathBuf,
    /// Answer for this worker
    #[arg(long, short, value_name = "NAME")]
    worker: Option<String>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
}

struct Answer {
    /// With its symlinks followed.
    path: PathBuf,
    /// `None` for any new worker.
    worker: Option<String>,
    verdict: Verdict,
    target: Option<PathBuf>,
    /// That of the rule's setting.
    value: Value,
}

impl Why {
    pub fn run(self, context: &Context) -> Result<u8> {
        let place = context.place()?;
        let typed = context.dir.join(&self.path);
        let repo = place.repo;
        let typed = at::in_worktree(&typed).unwrap_or(typed);
        let path = context.path(&typed);
        let holder =
            repo.worktrees()?.into_iter().filter(|it| path.starts_with(&it.path)).max_by_key(|it| it.path.clone());
        let worktree = match &self.worker {
            Some(name) => Some(Fleet::new(repo.clone(), &Terminal).find(name, &context.dir)?.worktree),
            None => place.worktree.or(holder),
        };
        let answer = match worktree {
            Some(worktree) => Answer::for_worker(repo, worktree, &typed)?,
            None => Answer::for_any_worker(repo, &typed)?,
        };
        if self.json { output::json(&answer.as_json()) } else { answer.print() }?;
        Ok(0)
    }
}

impl Answer {
    fn for_worker(repo: Repo, worktree: Worktree, typed: &Path) -> Result<Self> {
        let running = Control::of(&worktree).info()?;
        for line in running.iter().filter_map(|info| info.stale_policy(&repo)) {
            output::warning(line);
        }
        let options = running.map_or_else(Options::default, |info| info.options());
        let settings = Settings::load(&repo, &options)?;
        let worker = guard::last_worker(&worktree);
        let view = Inspector::open(repo, worktree, settings)?;
        let step = format!("cannot look at {}", typed.display());
        let path = view.resolve(typed).context(&step)?;
        let (verdict, target) = match view.explain(&path).context(&step)? {
            Some(explanation) => (explanation.verdict, explanation.target),
            None => (Verdict::allowed(UNGUARDED), Some(path.clone())),
        };
        Ok(Self { value: value_of(verdict.rule.setting, view.settings()), path, worker: Some(worker), verdict, target })
    }

    /// Asks on behalf of an empty worktree that is registered nowhere, so that the one policy answers here too.
    fn for_any_worker(repo: Repo, typed: &Path) -> Result<Self> {
        let step = "cannot make a temporary folder";
        let scratch = tempfile::tempdir().context(step)?;
        let top = files::resolve(scratch.path());
        let answer = Self::for_worker(repo.clone(), Worktree::unlisted(&repo, &top).context(step)?, typed)?;
        Ok(Self { worker: None, target: answer.target.filter(|target| !target.starts_with(&top)), ..answer })
    }

    fn print(&self) -> Result<()> {
        let Verdict { decision, rule } = self.verdict;
        let style = describe::colour(decision).on_default().bold();
        let lands = match (&self.target, decision) {
            (_, Decision::Blocked) => "nowhere: the write fails with EROFS".into(),
            (Some(target), _) => output::safe_path(target),
            (None, Decision::Private) => "in a copy that only this worker sees".into(),
            (None, _) => "at the same path in the worker's worktree".into(),
        };
        output::line(format_args!("path      {}", output::safe_path(&self.path)))?;
        output::line(format_args!("worker    {}", output::safe(self.worker.as_deref().unwrap_or("any new one"))))?;
        output::line(format_args!("decision  {style}{}{style:#}", decision.name()))?;
        output::line(format_args!("lands     {lands}"))?;
        output::line(format_args!("rule      {}: {}", rule.name, rule.reason))?;
        match rule.setting {
            Some(name) => output::line(format_args!("setting   {name} = {}", output::safe(&self.value.to_string()))),
            None => output::line("setting   none changes this"),
        }
    }

    fn as_json(&self) -> Value {
        let Verdict { decision, rule } = self.verdict;
        let mut object = json!({
            "worker": self.worker,
            "decision": decision,
            "rule": rule.name,
            "reason": rule.reason,
            "setting": rule.setting,
            "value": self.value,
        });
        describe::set_path(&mut object, "path", Some(&self.path));
        describe::set_path(&mut object, "target", self.target.as_deref());
        object
    }
}

fn value_of(setting: Option<&str>, settings: &Settings) -> Value {
    let texts = |paths: &[PathBuf]| paths.iter().map(|path| path.to_string_lossy()).collect();
    match setting {
        Some("on_escape") => json!(settings.on_escape),
        Some("block") => json!(settings.block),
        Some("own") => json!(settings.own),
        Some("inherit") => json!(settings.inherit),
        Some("share") => {
            let in_git = settings.share_in_git.iter().map(|rel| PathBuf::from(".git").join(rel));
            texts(&Vec::from_iter(settings.share.iter().cloned().chain(in_git)))
        }
        Some("native") => texts(&settings.native),
        Some("protect") => texts(&settings.protect),
        Some("hide") => json!(settings.hide),
        Some("private") => texts(&settings.private),
        _ => Value::Null,
    }
}

#[test]
fn every_rule_has_its_settings_value_and_its_row_in_the_manual() {
    for rule in Rule::ALL.iter().chain([&UNGUARDED]) {
        assert_eq!(value_of(rule.setting, &Settings::default()).is_null(), rule.setting.is_none(), "{}", rule.name);
        let setting = rule.setting.map(|name| format!("`{name}` ")).unwrap_or_default();
        let row = format!("| `{}` | {} | {setting}|", rule.name, rule.reason);
        assert!(include_str!("../../../docs/log.md").contains(&row), "docs/log.md lacks {row}");
    }
}
