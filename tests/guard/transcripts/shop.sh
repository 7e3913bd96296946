# shellcheck shell=bash
# The project in which the manual's examples run, and a stand-in for the agents.
mkdir ~/shop
cd ~/shop || exit
echo "A small shop." >README.md
echo 'def login(): return "broken"' >login.py
echo .env >.gitignore
echo API_KEY=test >.env
git init -q
git add -A
git commit -qm "Start the shop"
git init -q --bare ~/shop.git
git remote add origin ~/shop.git
git push -qu origin main
for agent in claude codex gemini; do ln -s "$(type -P true)" "$T/bin/$agent"; done

# What an agent's hook adds after a tool has run.
cat >"$T/bin/told" <<'TOLD'
#!/bin/sh
echo '{"hook_event_name": "AfterTool", "session_id": "one"}' | treeguard hook gemini |
  python3 -c 'import json, sys; print(json.load(sys.stdin)["hookSpecificOutput"]["additionalContext"])'
TOLD
chmod +x "$T/bin/told"

end() {
  tmux kill-server || true
  git -C ~/shop worktree list --porcelain | sed -n 's/^worktree //p' | xargs -rd '\n' -I{} treeguard -C {} unmount --force || true
}
trap 'end 2>/dev/null' EXIT
