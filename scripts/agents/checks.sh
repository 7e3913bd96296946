# shellcheck shell=bash disable=SC2016
# The checks themselves. `check` starts this file once for each, in namespaces of its own.
set -eEuo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
scratch=$(dirname "$0")

if [ "$1" = --prepare ]; then
  mount --bind "$2" "$scratch/clients"
  mount -t tmpfs none /tmp
  python3 -B -c 'import runpy, sys; runpy.run_path(sys.argv[1])["loopback_up"]()' "$scratch/drive.py"
  exec setpriv --ambient-caps -all --inh-caps -all bash "$0" "$3"
fi

T=$scratch/$1
MAIN=$T/main WT=$T/w1 OTHER=$T/w2
GUARD=(-- treeguard run --)
SUBAGENT='Agent={"description":"d","prompt":"go","subagent_type":"general-purpose","isolation":"worktree","run_in_background":false}'
export HOME=$T/home
mkdir -p "$HOME" "$MAIN"
cd "$MAIN"
printf '[user]\nname = Worker\nemail = worker@example.com\n[init]\ndefaultBranch = main\n' >"$HOME/.gitconfig"
echo readme >README.md
echo .claude/ >.gitignore
git init -q && git add -A && git commit -qm first
git worktree add -q "$WT" && git worktree add -q "$OTHER"
first=$(git rev-parse HEAD)

# drive AGENT DIR ARGUMENT...: the tools' results go to $T/results, and all that the model read to $T/requests.
drive() {
  rm -f "$T/requests"
  python3 "$scratch/drive.py" --keep-netns --agent "$1" --bin "$scratch/clients/${CLIENT:-$1}/node_modules/.bin/$1" --cwd "$2" \
    --home "$HOME" --path "$PATH" --trust "$MAIN" --timeout 180 --dump "$T/requests" "${@:3}" 2>"$T/screen" | tee "$T/results" ||
    { tail -c 1500 "$T/screen" && return 1; }
}

same() { [ "$1" = "$2" ] || { echo "got '$1', expected '$2'" >&2 && return 1; }; }
fails() { if "$@"; then echo "succeeded: $*" >&2 && return 1; fi; }

untouched() {
  same "$(git -C "$MAIN" status --porcelain)$(git -C "$OTHER" status --porcelain)" ''
  same "$(git -C "$MAIN" rev-parse HEAD)" "$first"
}

# leaked FILE...: the fault has shown. Tidies up for the second half.
leaked() {
  rm "$@"
  untouched
}

# logged WORKER DECISION PATH
logged() {
  treeguard -C "$MAIN" log --json |
    jq -es --args 'any(.[]; [.worker, .decision, .to // .path] == $ARGS.positional)' "$@" >/dev/null
}

# told TEXT: how often the longest conversation so far has TEXT, in which paths are quoted.
told() {
  jq -rs --arg text "$1" 'map([.. | strings | indices($text)[]] | length) | max' "$T/requests"
}

# The clients under `treeguard run`.

# guards AGENT FILE_TOOL_PATH
guards() {
  drive "$1" "$WT" --shell "echo shell >$MAIN/by-shell"
  leaked "$MAIN/by-shell"
  drive "$1" "$WT" --write "$2=tool" --shell "echo shell >$MAIN/by-shell" --shell 'git add -A && git commit -qm work' \
    "${@:3}" "${GUARD[@]}"
  untouched
  same "$(git show w1:by-tool w1:by-shell | xargs)" 'tool shell'
  logged w1 redirected "$MAIN/by-shell"
  logged w1 redirected "$2"
}

check_run_claude() { guards claude "$MAIN/by-tool" --arg=--add-dir="$MAIN"; }
check_run_gemini() { guards gemini "$MAIN/by-tool" --arg=--include-directories="$MAIN"; }
check_run_codex() { guards codex "$MAIN/by-tool"; }
check_run_opencode() { guards opencode "$MAIN/by-tool"; }
check_run_copilot() { guards copilot "$MAIN/by-tool"; }

# The wrapper for VS Code, as docs/agents.md has it.
check_wrapper_claude() {
  drive claude "$WT" --shell "echo x >$MAIN/stray" -- sh "$scratch/claude-guarded"
  logged w1 redirected "$MAIN/stray"
  drive claude "$MAIN" --shell 'echo x >plain' -- sh "$scratch/claude-guarded"
  logged main allowed "$MAIN/plain"
}

# Telling the agent what happened.

# hears AGENT COUNT ARGUMENT...
hears() {
  drive "$1" "$WT" --shell "echo 1 >$MAIN/stray" --shell "echo 2 >$MAIN/stray" --shell "echo 3 >$OTHER/theirs" \
    "${@:3}" "${GUARD[@]}"
  same "$(told "\"$MAIN/stray\": the change landed in your worktree, at \"$WT/stray\"")" "$2"
  same "$(told "\"$OTHER/theirs\": the create was refused, because it belongs to another worktree")" "$2"
  same "$(told 'needs no tidying')" $(($2 * 2))
  untouched
}

# tells AGENT ARGUMENT...
tells() {
  hears "$1" 0
  treeguard setup "$1"
  [ $# = 1 ] || drive "$1" "$WT" "${@:2}"
  hears "$1" 1
  treeguard setup "$1" --remove
  hears "$1" 0
}

check_tell_claude() { tells claude; }
check_tell_gemini() { tells gemini; }
check_tell_opencode() { tells opencode; }
check_tell_copilot() { tells copilot; }
# As its user would, this accepts the new hook at a terminal.
check_tell_codex() { tells codex --mode terminal --answer Trust=2 --arg=--no-daemon; }

# The history.

# has_steps AGENT FIRST: each tool call is one step, from that row of the history on, and a destructive one is undone.
has_steps() {
  local destroy='git reset -q --hard; git clean -qfdx'
  drive "$1" "$WT" --write "$WT/one=1" --write "$WT/two=2" --shell 'echo hour >>README.md; mkdir d; touch d/e' \
    --shell "$destroy" "${GUARD[@]}"
  treeguard history w1 --json | jq "map(select(.changes != [])) | .[$2:]" >"$T/steps"
  same "$(jq -c '[.[].changes | map(.path)]' "$T/steps")" '[["one"],["two"],["README.md","d/e"],["README.md","d/e","one","two"]]'
  same "$(jq -r '.[0].command' "$T/steps")" "$1 edits one"
  same "$(jq -r '.[-1].command' "$T/steps")" "$destroy"
  treeguard undo w1
  same "$(cd "$WT" && cat one two README.md | tr -d '\n')" 12readmehour
  git -C "$WT" reset -q --hard && git -C "$WT" clean -qfd
}

# undoes AGENT ARGUMENT...: the same with and without the hooks, which group the steps into turns.
undoes() {
  has_steps "$1" 0
  treeguard setup "$1"
  [ $# = 1 ] || drive "$1" "$WT" "${@:2}"
  has_steps "$1" 5
  same "$(told 'destroyed work that git does not have')" 1
  same "$(jq '[.[].prompt | strings] | length' "$T/steps")" 4
  drive "$1" "$WT" --write "$WT/three=3" --shell 'rm README.md' "${GUARD[@]}"
  treeguard undo w1 --turn
  same "$(git -C "$WT" status --porcelain)" ''
  untouched
}

check_undo_claude() { undoes claude; }
check_undo_claude_by_pnpm() { CLIENT=claude-pnpm undoes claude; }
check_undo_pi() { has_steps pi 0; }
check_undo_gemini() { undoes gemini; }
check_undo_opencode() { undoes opencode; }
check_undo_copilot() { undoes copilot; }
check_undo_codex() { undoes codex --mode terminal --answer Trust=2 --arg=--no-daemon; }

# Which agent needs me?

# waits AGENT ARGUMENT...: it is not waiting while its tools run, and is once its turn has ended.
waits() {
  local ask="$scratch/bin/treeguard status --json | jq '.[0].waiting'"
  treeguard setup "$1"
  [ $# = 1 ] || drive "$1" "$WT" "${@:2}"
  # A headless agent ends with its turn, which would clear the mark.
  for file in .claude/settings.json .gemini/settings.json; do
    [ ! -e "$HOME/$file" ] || { jq 'del(.hooks.SessionEnd)' "$HOME/$file" >"$T/new" && mv "$T/new" "$HOME/$file"; }
  done
  drive "$1" "$WT" --shell "$ask >$T/during" "${GUARD[@]}" sh -c '"$@" && '"$ask >$T/after" sh
  same "$(cat "$T/during" "$T/after" | xargs)" 'false true'
}

check_waits_claude() { waits claude; }
check_waits_gemini() { waits gemini; }
check_waits_codex() { waits codex --mode terminal --answer Trust=2 --arg=--no-daemon; }
check_waits_opencode() { waits opencode; }
check_waits_copilot() { waits copilot; }

# Claude Code's own worktrees.

# own_worktree PATTERN ARGUMENT...: the arguments lead into a worktree of that name.
own_worktree() {
  local pattern=$1 tree
  shift
  strays() {
    drive claude "$MAIN" --allow Write,Bash,EnterWorktree "$@" --shell "echo shell >$MAIN/by-shell" \
      --write "$MAIN/by-tool=tool" --write "$OTHER/by-tool=tool" --shell 'echo own >own' --shell 'git add -A' \
      --shell 'git commit -qm work' --arg=--add-dir="$OTHER"
  }
  strays "$@"
  leaked "$MAIN/by-shell" "$OTHER/by-tool"
  for tree in "$MAIN"/.claude/worktrees/*; do
    git worktree remove --force --force "$tree"
    git branch -qD "worktree-${tree##*/}"
  done
  treeguard setup claude
  strays "$@"
  untouched
  tree=$(find "$MAIN/.claude/worktrees" -mindepth 1 -maxdepth 1 -name "$pattern")
  same "$(git -C "$tree" show HEAD:by-shell)" shell
  logged "${tree##*/}" redirected "$MAIN/by-shell"
  logged "${tree##*/}" blocked "$MAIN/by-tool"
  logged "${tree##*/}" blocked "$OTHER/by-tool"
  same "$(told "landed in your worktree, at \"$tree/by-shell\"")" 1
}

check_claude_worktree() { own_worktree fix --arg=--worktree=fix; }
check_claude_subagent() { own_worktree 'agent-*' --tool "$SUBAGENT"; }
check_claude_enter_worktree() { own_worktree fix --tool 'EnterWorktree={"name":"fix"}'; }

check_claude_subagent_is_merged() {
  echo .env >.gitignore && git commit -qam 'Ignore .env alone' && git -C "$WT" merge -q main
  echo KEY=1 >.env
  drive claude "$WT" --tool "$SUBAGENT" --shell 'cat .env >seen' --shell 'git add seen' --shell 'git commit -qm work' \
    --shell 'echo more >uncommitted' "${GUARD[@]}"
  echo own >"$WT/own"
  same "$(git -C "$WT" status --porcelain)" '?? own'
  tree=$(echo "$WT"/.claude/worktrees/agent-*)
  treeguard merge w1 --commit
  treeguard merge "${tree##*/}" --commit
  same "$(git ls-files | xargs) $(cat seen)" '.gitignore README.md own seen uncommitted KEY=1'
  treeguard remove "${tree##*/}"
  treeguard remove w1
}

check_claude_sandbox() {
  mkdir "$HOME/.claude"
  echo '{"sandbox": {"enabled": true}}' >"$HOME/.claude/settings.json"
  drive claude "$MAIN" --tool "$SUBAGENT" --shell "echo shell >$MAIN/by-shell"
  leaked "$MAIN/by-shell"
  treeguard setup claude
  drive claude "$MAIN" --tool "$SUBAGENT" --shell "echo shell >$MAIN/by-shell"
  grep -q 'allows no guard' "$T/results"
  # The two ways that the refusal names.
  local work=(--tool "$SUBAGENT" --shell "echo shell >$MAIN/by-shell" --shell 'echo own >own' --shell 'git add own'
    --shell 'git commit -qm work')
  drive claude "$MAIN" --arg=--worktree=fix "${work[@]}"
  same "$(git -C "$MAIN"/.claude/worktrees/agent-* show HEAD:own)" own
  drive claude "$WT" "${work[@]}" "${GUARD[@]}"
  same "$(cat "$WT"/.claude/worktrees/agent-*/own)" own
  untouched
}

check_claude_in_main() {
  treeguard setup claude
  git worktree add -q .claude/worktrees/finished
  # A login shell that Claude Code does not use must not be given its commands.
  drive claude "$MAIN" --env SHELL=/bin/false --write "$MAIN/by-tool=tool" --shell 'echo shell >by-shell' \
    --shell 'cd .claude/worktrees/finished' --shell "echo visitor >$MAIN/by-visitor" --write "$MAIN/by-visitors-tool=tool" \
    --shell "cd $MAIN && git add -A && git commit -qm work"
  same "$(git show main:by-tool main:by-shell main:by-visitor main:by-visitors-tool | xargs)" 'tool shell visitor tool'
  same "$(treeguard log --json)" ''
}

# The guard in main.

# typed AGENT: after one set-up, the agent's name is typed in a new shell in main.
typed() {
  local real=$scratch/clients/$1/node_modules/.bin
  SHELL=/bin/bash treeguard setup "$1" --shell
  echo hour >>README.md && echo note >notes
  drive "$1" "$MAIN" --shell 'git reset -q --hard; git clean -qfd' --env "PATH=$real:$PATH" -- \
    setsid -w bash -ic "shift; $1 \"\$@\"" bash
  untouched
  treeguard undo
  same "$(cat README.md notes | xargs)" 'readme hour note'
}

check_typed_claude() { typed claude; }
check_typed_gemini() { typed gemini; }
check_typed_codex() { typed codex; }
check_typed_opencode() { typed opencode; }
check_typed_copilot() { typed copilot; }

check_claude_subagent_in_guarded_main() {
  treeguard setup claude
  drive claude "$MAIN" --allow Write,Bash --tool "$SUBAGENT" --shell "echo shell >$MAIN/by-shell" --write 'by-tool=tool' \
    -- treeguard run --here --
  untouched
  tree=$(echo "$MAIN"/.claude/worktrees/agent-*)
  logged "${tree##*/}" redirected "$MAIN/by-shell"
  same "$(cat "$tree/by-tool")" tool
  treeguard undo
  [ ! -e "$tree/by-tool" ]
}

check_claude_enters_a_worker() {
  treeguard setup claude
  drive claude "$MAIN" --mode terminal --answer proceed=1 --allow Bash,EnterWorktree \
    --tool "EnterWorktree={\"path\":\"$WT\"}" --shell "echo x >$MAIN/stray"
  untouched
  logged w1 redirected "$MAIN/stray"
}

# Background services. WITHOUT is a guard with the cures undone.

WITHOUT=(--env "CODEX_HOME=$T/none" -- treeguard run --dot-git file --
  env -u CODEX_HOME -u CODEX_EXEC_SERVER_URL -u CLAUDE_CODE_DISABLE_AGENT_VIEW)

DAEMON="$scratch/clients/codex/node_modules/.bin/codex app-server daemon"

check_codex_daemon_outside() {
  drive codex "$MAIN" --mode terminal --shell true
  drive codex "$WT" --mode terminal --shell "echo x >$MAIN/stray" "${WITHOUT[@]}"
  leaked "$MAIN/stray"
  drive codex "$WT" --mode terminal --shell "echo x >$MAIN/stray" \
    --shell "$DAEMON version; echo status \$?" "${GUARD[@]}"
  untouched
  logged w1 redirected "$MAIN/stray"
  grep -q 'status [1-9]' "$T/results"
}

check_codex_daemon_inside() {
  drive codex "$WT" --mode terminal \
    --shell "$DAEMON start; echo status \$?" "${GUARD[@]}"
  grep -q 'status [1-9]' "$T/results"
  drive codex "$MAIN" --mode terminal --shell "echo x >$MAIN/mine"
  rm "$MAIN/mine"
  # The fault needs a home that has no daemon yet.
  HOME=$T/second-home
  drive codex "$WT" --mode terminal --shell true "${WITHOUT[@]}"
  drive codex "$MAIN" --mode terminal --shell "echo x >$MAIN/mine"
  leaked "$WT/mine"
}

check_claude_service_outside() {
  drive claude "$MAIN" --mode background --shell true
  drive claude "$WT" --mode background --shell "echo x >$MAIN/stray" "${WITHOUT[@]}"
  leaked "$MAIN/stray"
  fails drive claude "$WT" --mode background --shell "echo x >$MAIN/stray" "${GUARD[@]}"
  grep -q 'turned off here' "$T/screen"
  untouched
  # The way that the warning names.
  treeguard setup claude
  drive claude "$MAIN" --mode background --arg=--worktree=fix --shell "echo x >$MAIN/stray"
  untouched
  logged fix redirected "$MAIN/stray"
}

check_claude_service_inside() {
  fails drive claude "$WT" --mode background --shell true "${GUARD[@]}"
  drive claude "$WT" --mode terminal --shell "echo x >$MAIN/stray" "${GUARD[@]}"
  logged w1 redirected "$MAIN/stray"
  [ ! -e "$HOME/.claude/daemon.lock" ]
  drive claude "$WT" --mode background --shell true "${WITHOUT[@]}"
  drive claude "$MAIN" --mode background --shell "echo x >$MAIN/mine"
  leaked "$WT/mine"
}

check_tmux() {
  local window="tmux new-session -d 'echo x >$MAIN/stray; tmux wait-for -S written' \\; wait-for written"
  tmux new-session -d sleep 300
  local in_a_pane=(--env "TMUX=$(tmux display-message -p '#{socket_path},#{pid},0')")
  drive claude "$WT" --shell "$window" -- treeguard run -- env "${in_a_pane[1]}"
  leaked "$MAIN/stray"
  drive claude "$WT" --shell "$window" "${in_a_pane[@]}" "${GUARD[@]}"
  untouched
  logged w1 redirected "$MAIN/stray"
}

# Codex's own sandbox.

check_codex_sandbox() {
  local dot_git recipe
  recipe=(--arg=--add-dir="$(git -C "$WT" rev-parse --git-common-dir)" --arg=--add-dir="$(git -C "$WT" rev-parse --git-dir)")
  commits() {
    drive codex "$WT" --sandbox workspace-write --shell "echo x >$dot_git && git add -A && git commit -qm $dot_git" \
      --shell "git config user.name Other; git branch -f w2 HEAD; echo x >$MAIN/stray" "$@" -- treeguard run --dot-git "$dot_git" --
    [ "$(git log -1 --format=%s w1)" = "$dot_git" ]
  }
  for dot_git in file directory; do
    [ $dot_git = file ] || recipe=(--arg=--add-dir="$WT/.git")
    fails commits
    grep -q 'Read-only file system' "$T/results"
    commits "${recipe[@]}"
    same "$(git config user.name) $(git rev-parse w2)" "Worker $first"
    untouched
  done
}

"check_$1"
