# shellcheck shell=bash disable=SC2016
# The checks themselves. `check` starts this file twice for each, in namespaces of its own.
set -eEuo pipefail
trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2; exit 1' ERR
scratch=$(dirname "$0")

if [ "$1" = --prepare ]; then
  mount -t tmpfs none /tmp
  python3 -B -c 'import runpy, sys; runpy.run_path(sys.argv[1])["loopback_up"]()' "$scratch/drive.py"
  [ "$2" = podman ] || exec bash "$0" "$2"
  echo treeguard-test:200000:65536 >/tmp/ids
  for file in /etc/subuid /etc/subgid; do mount --bind /tmp/ids $file; done
  exec "$scratch/unprivileged" bash "$0" "$2"
fi

tool=$TOOLS/${1%_of_*}
export HOME=$T/home XDG_RUNTIME_DIR=$T/run MAIN=$T/main PATH=$PATH:$tool/bin:$tool/node_modules/.bin
[ ! -d "$tool/lib/jvm" ] || export JAVA_HOME=$tool/lib/jvm
WT=$T/w1
mkdir -m 700 "$HOME" "$XDG_RUNTIME_DIR" "$MAIN"
cd "$MAIN"
printf '[user]\nname = Worker\nemail = worker@example.com\n[init]\ndefaultBranch = main\n' >"$HOME/.gitconfig"
echo node_modules >.gitignore

# Commits what main has, and gives it a worker.
begin() { git init -q && git add -A && git commit -qm first && git worktree add -q "$WT"; }
# stray SCRIPT: the worker runs it at main's path.
stray() { treeguard run -C "$WT" -- bash -ec "cd \"\$MAIN\"; $1"; }
# is GOT EXPECTED: anything else is the leak.
is() { [ "$1" = "$2" ] || { echo "got '$1', expected '$2'" >&2 && exit "$LEAKED"; }; }
# has TEXT WORD
has() { if [[ $1 != *"$2"* ]]; then is "$1" "$2"; fi; }

check_sccache() {
  echo 'int mains = 1;' >a.c && begin
  echo 'int workers = 1;' >"$WT/a.c"
  stray 'sccache gcc -c a.c -o a.o; grep -q workers a.o'
  sccache gcc -c a.c -o "$T/a.o"
  is "$(grep -ao 'mains\|workers' "$T/a.o")" mains
}

check_gradle() {
  echo 'tasks.register("show") { def source = file("whose"); doLast { println source.text } }' >build.gradle
  touch settings.gradle && echo mains >whose && begin
  echo workers >"$WT/whose"
  has "$(stray 'gradle -q --offline show')" workers
  is "$(gradle -q --offline show | xargs)" mains
}

check_bazel() {
  touch MODULE.bazel && begin
  # Conda's `bazel` is a script that always adds --batch, and the real one needs to be told of its libraries.
  export LD_LIBRARY_PATH=$tool/lib
  local workers
  workers=$(stray 'bazel-real info server_pid')
  is "$(bazel-real info server_pid | sed "s/^$workers$/shared/; s/^[0-9]*$/own/")" own
}

check_nx() {
  export NX_DAEMON=true NX_NO_CLOUD=true
  mkdir p && echo '{"name":"mains"}' >p/project.json && echo '{}' | tee nx.json >package.json
  printf '.nx/cache\n.nx/workspace-data\n' >>.gitignore && begin
  for top in "$MAIN" "$WT"; do ln -s "$tool/node_modules" "$top/node_modules"; done
  echo '{"name":"workers"}' >"$WT/p/project.json"
  has "$(nx show projects)" mains
  has "$(stray 'nx show projects')" workers
  has "$(nx show projects)" mains
}

check_turbo() {
  echo '{"name":"app","packageManager":"npm@10.0.0"}' >package.json && echo '{"tasks":{}}' >turbo.json && begin
  stray 'turbo daemon start; turbo daemon status | grep "daemon is running"'
  has "$(turbo daemon status 2>&1 || true)" 'not running'
}

check_watchman() {
  touch mains && begin
  touch "$WT/workers"
  local list='watchman watch "$MAIN" >/dev/null; watchman find "$MAIN" workers | jq ".files | length"'
  is "$(bash -ec "$list")" 0
  is "$(stray "$list")" 1
}

check_prettierd() {
  echo '{"semi":true}' >.prettierrc && begin
  echo '{"semi":false}' >"$WT/.prettierrc"
  is "$(stray 'echo a | prettierd a.js')" a
  is "$(echo a | prettierd a.js)" 'a;'
}

# A fix that the worker asks for must not reach main's file.
eslint_d_fixes() {
  echo 'module.exports = [{ rules: { semi: "error" } }];' >eslint.config.js && echo 'a()' >a.js && begin
  ESLINT_D_IDLE=5 eslint_d start
  stray 'eslint_d --fix a.js'
  is "$(cat a.js "$WT/a.js" | xargs)" 'a() a();'
}

check_eslint_d() { eslint_d_fixes; }
check_eslint_d_of_the_project() { cp -a "$tool/node_modules" . && PATH=./node_modules/.bin:$PATH eslint_d_fixes; }

check_cline() {
  begin
  local workers
  workers=$(stray 'cline hub start')
  test -n "$workers"
  is "$(cline hub start | sed "s|^$workers$|shared|; s|^ws://.*|own|")" own
}

check_tmux() {
  begin
  tmux new-session -d 'sleep 60'
  stray 'tmux new-session -d "touch \"$MAIN/new\"; tmux wait-for -S done"; tmux wait-for done'
  is "$(git status --porcelain)" ''
}

check_podman() {
  begin
  local namespace='podman unshare readlink /proc/self/ns/user' before
  before=$($namespace)
  stray "$namespace" || true
  is "$($namespace)" "$before"
}

"check_$1"
