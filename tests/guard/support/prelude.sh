# shellcheck shell=bash
# Comes before every script of a test. The fixture adds SLOWNESS, by which time limits are multiplied.
set -eE
shopt -s inherit_errexit
trap 'echo "failed: $BASH_COMMAND" >&2' ERR

# same ACTUAL EXPECTED
same() {
  [ "$1" = "$2" ] || { echo "got '$1', expected '$2'" >&2 && return 1; }
}

# fails COMMAND...: unlike `! COMMAND`, this stops the script, and a missing program does not count.
fails() {
  local code=0
  "$@" || code=$?
  case $code in 0 | 126 | 127) echo "exit status $code from: $*" >&2 && return 1 ;; esac
}

# await NAME: waits until the test calls `release(NAME)`.
await() {
  local deadline=$((SECONDS + 60 * SLOWNESS))
  until [ -e "$T/released-$1" ]; do
    [ -d "$T" ] && [ $SECONDS -lt $deadline ] || return 1
    sleep 0.02
  done
}

# soon COMMAND...: the command succeeds within ten seconds.
soon() {
  local deadline=$((SECONDS + 10 * SLOWNESS))
  until "$@"; do
    [ $SECONDS -lt $deadline ] || { echo "never came true: $*" >&2 && return 1; }
    sleep 0.02
  done
}
