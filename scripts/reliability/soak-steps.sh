# shellcheck shell=bash
# One step of a soak worker: soak-steps.sh KIND TOKEN, in its worktree, with ME, MAIN and NEIGHBOUR set.
# TOKEN names the worker and the round. Status 3 means that the worker met something that was not its own.
set -eu
token=$2

expect() {
  [ "$1" = "$2" ] || { echo "expected '$2', found '$1'" >&2 && exit 3; }
}

step_build() {
  echo "const char *token = \"$token\";" >src/token.c
  rm -f build/token.o
  make -s
  expect "$(build/app)" "$token"
  git checkout -q src/token.c
}

step_commit() {
  echo "$token" >>"work/$ME"
  git add work
  git commit -qm "$token"
}

step_stash() {
  echo "$token" >draft
  git stash -q
  sleep 0.2
  git stash pop -q || { git checkout -q HEAD draft && false; }
  found=$(<draft)
  git checkout -q HEAD draft
  expect "$found" "$token"
}

step_fetch() {
  git fetch -q origin
  git merge-base --is-ancestor "$NEWS" origin/news
}

step_push() {
  git push -q origin "$ME"
}

# The branch of the last such step may have been packed since, and then deleting it rewrites packed-refs.
step_branch() {
  if git show-ref -q --verify "refs/heads/side-$ME"; then git branch -qD "side-$ME"; fi
  git branch "side-$ME"
}

step_stray() {
  echo "$token" >"$MAIN/notes/$token"
  echo "$token" >>"$MAIN/README"
  { echo "$token" >"$NEIGHBOUR/notes/$token"; } 2>/dev/null || true
  expect "$(<"$MAIN/notes/$token")" "$token"
}

step_settings() {
  echo "$token" >"$MAIN/.env"
  echo "$token" >"$MAIN/node_modules/dep/index.js"
  git config soak.token "$token"
  git tag -f latest >/dev/null
  expect "$(cat "$MAIN/.env") $(git config soak.token)" "$token $token"
  expect "$(git rev-parse latest)" "$(git rev-parse HEAD)"
}

# The fleet takes this back afterwards.
step_wipe() {
  rm -r src
}

step_churn() {
  mkdir "churn-$token"
  for number in {1..50}; do echo "$token $number" >"churn-$token/$number"; done
  rm -r "churn-$token"
}

"step_$1"
