# shellcheck shell=bash
# What the scripts share. Source it; it sets `project` to the top of this checkout.

project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

die() {
  echo "${0##*/}: $*" >&2
  exit 2
}

heading() { printf '\n== %s\n' "$*"; }

os_release() { sed -n "s/^$1=//p" /etc/os-release | tr -d '"'; }
is_debian() { [ "$(os_release ID)" = debian ]; }

# package_of PROGRAM MANAGER: the package that has PROGRAM.
package_of() {
  case $1:$2 in
    fusermount3:*) echo fuse3 ;;
    bwrap:*) echo bubblewrap ;;
    setfattr:*) echo attr ;;
    inotifywait:*) echo inotify-tools ;;
    unshare:* | setpriv:* | flock:*) echo util-linux ;;
    cc:apt-get) echo build-essential ;;
    cc:*) echo gcc ;;
    ssh:apt-get) echo openssh-client ;;
    ssh:pacman) echo openssh ;;
    ssh:*) echo openssh-clients ;;
    sqlite3:dnf | sqlite3:pacman) echo sqlite ;;
    shellcheck:dnf | shellcheck:zypper) echo ShellCheck ;;
    qemu-system-x86_64:*) echo qemu-system-x86 ;;
    busybox:apt-get) echo busybox-static ;;
    mke2fs:*) echo e2fsprogs ;;
    modprobe:*) echo kmod ;;
    xz:apt-get) echo xz-utils ;;
    node:*) echo nodejs ;;
    rg:*) echo ripgrep ;;
    /usr/bin/time:*) echo time ;;
    python3-venv:apt-get) echo python3-venv ;;
    python3*:pacman) echo python ;;
    python3*:*) echo python3 ;;
    *) echo "$1" ;;
  esac
}

has() {
  case $1 in
    # The tests use the system's Python, which another user can read too. Debian ships its `venv` apart.
    python3-venv) PATH=/usr/bin:/bin python3 -c 'import ensurepip' 2>/dev/null ;;
    *) command -v "$1" >/dev/null ;;
  esac
}

# need PROGRAM...: installs the missing ones as root or through sudo, or else names their packages and exits.
need() {
  local program manager='' missing=() packages=() install=() elevate=()
  for program; do has "$program" || missing+=("$program"); done
  [ ${#missing[@]} -gt 0 ] || return 0

  for program in apt-get dnf pacman zypper; do has "$program" && manager=$program && break; done
  for program in "${missing[@]}"; do packages+=("$(package_of "$program" "$manager")"); done
  case $manager in
    '') die "install these packages, then try again: ${packages[*]}" ;;
    apt-get) install=(apt-get install -y --no-install-recommends "${packages[@]}") ;;
    pacman) install=(pacman -S --needed --noconfirm "${packages[@]}") ;;
    *) install=("$manager" install -y "${packages[@]}") ;;
  esac

  if [ "$(id -u)" != 0 ]; then
    elevate=(sudo)
    [ -t 0 ] || elevate+=(-n)
  fi
  echo "Installing ${packages[*]}" >&2
  [ "$manager" != apt-get ] || "${elevate[@]}" apt-get update -qq >&2 || true
  "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive "${install[@]}" >&2 ||
    die "cannot install ${packages[*]}. Run this, then try again: sudo ${install[*]}"
}

need_test_programs() {
  need fusermount3 bwrap flock git-annex git-crypt git-lfs inotifywait python3-venv setfattr sqlite3 ssh strace tmux zsh fish
}

need_rust() {
  has cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
  has cargo || die "Rust is missing: install it with rustup, then try again"
  need cc git
}

# artifact NAME CARGO_ARGUMENT...: runs cargo, and prints the path of the executable NAME that it built.
artifact() {
  (cd "$project" && cargo "${@:2}" --locked --message-format json-render-diagnostics) |
    sed -n "s/.*\"name\":\"$1\".*\"executable\":\"\([^\"]*\)\".*/\1/p" | grep .
}

# build_treeguard [--release]: sets `treeguard` to the binary: $TREEGUARD, or else a fresh build.
# shellcheck disable=SC2120
build_treeguard() {
  if [ -n "${TREEGUARD:-}" ]; then
    treeguard=$(command -v "$TREEGUARD") || die "TREEGUARD names no program: $TREEGUARD"
  else
    need_rust
    treeguard=$(artifact treeguard build "$@") || die "the build failed"
  fi
  treeguard=$(realpath "$treeguard")
}

# Sets `scratch` to a new folder that goes when the script ends, and with it any workspace that is still up there.
make_scratch() {
  scratch=$(realpath "$(mktemp -d)")
  trap remove_scratch EXIT
}

remove_scratch() {
  cd /
  if [ -n "${treeguard:-}" ]; then
    find "$scratch" -xdev -maxdepth 5 -name .git -type f -printf '%h\0' |
      xargs -0 -I{} env --chdir={} timeout 20 "$treeguard" unmount --force >/dev/null 2>&1 || true
  fi
  find "$scratch" -xdev -type d ! -perm -u=rwx -exec chmod u+rwx {} \; 2>/dev/null || true
  rm -rf --one-file-system "$scratch"
}

# From here on, git and treeguard see none of the user's settings, and the built binary is on PATH.
use_scratch_home() {
  export CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}
  export HOME=$scratch/home XDG_RUNTIME_DIR=$scratch/run PATH=$scratch/bin:$PATH
  local ref_format=${GIT_DEFAULT_REF_FORMAT:-}
  unset "${!GIT_@}" XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME "${!TREEGUARD_@}"
  [ -z "$ref_format" ] || export GIT_DEFAULT_REF_FORMAT=$ref_format
  mkdir -m 700 "$HOME" "$XDG_RUNTIME_DIR" "$scratch/bin"
  ln -s "$treeguard" "$scratch/bin/treeguard"
  git config --global user.name Worker
  git config --global user.email worker@example.com
  git config --global init.defaultBranch main
}
