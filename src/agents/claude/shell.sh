#!/bin/sh
# Written by `treeguard setup claude`. Claude Code starts each shell command, hook and MCP server through this file,
# as one argument. Only the shell commands in a linked worktree go on to treeguard.

# A shell command ends by noting its folder, and is given no project folder. Either sign will do.
case ${CLAUDE_PROJECT_DIR:+hook}:$1 in
  :* | *'pwd -P >| '*) treeguard_shell=${SHELL:-bash} treeguard_folder=$(pwd -P) ;;
  *) treeguard_shell=/bin/sh treeguard_folder= ;;
esac

# The prefix that the user had before. Claude Code takes all from its last " -" on for options.
# shellcheck disable=SC2086
case ${TREEGUARD_SHELL_PREFIX:-} in
  '') set -- "$treeguard_shell" -c "$1" ;;
  *' -'*) set -- "${TREEGUARD_SHELL_PREFIX% -*}" -${TREEGUARD_SHELL_PREFIX##* -} "$1" ;;
  *) set -- "$TREEGUARD_SHELL_PREFIX" "$1" ;;
esac

case $treeguard_folder in
  */.claude/worktrees/*) exec @TREEGUARD@ claude-shell -- "$@" ;;
esac
while [ -n "$treeguard_folder" ] && [ ! -d "$treeguard_folder/.git" ]; do
  [ ! -f "$treeguard_folder/.git" ] || exec @TREEGUARD@ claude-shell -- "$@"
  treeguard_folder=${treeguard_folder%/*}
done
exec "$@"
