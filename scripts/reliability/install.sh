# shellcheck shell=bash
# Installs the outside suites. Source it after scripts/lib/common.sh.

suite_cache=$(realpath -m "${TREEGUARD_SUITES:-${XDG_CACHE_HOME:-$HOME/.cache}/treeguard-suites}")

# install_suite NAME: makes that folder in the cache, whole or not at all.
install_suite() {
  local suite=$1 cache=$suite_cache
  [ ! -d "$cache/$suite" ] || return 0
  echo "Installing $suite into $cache" >&2
  local stage=$cache/$suite.partial
  rm -rf "$stage"
  mkdir -p "$stage/ready"
  (cd "$stage" && "install_$suite")
  mv "$stage/ready" "$cache/$suite"
  rm -rf "$stage"
}

# Each of these runs in an empty folder, and fills its folder `ready`.

install_pjdfstest() {
  [ -e /usr/include/sys/acl.h ] || need libacl1-dev
  from_crates pjdfstest 0.2.2
}

install_fsx() { from_crates fsx 0.3.2; }

# The tests of the system's own Python, beside the part of the `test` package that comes with it.
install_cpython() {
  local version
  version=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
  own_apt update
  own_apt download "libpython$version-testsuite"
  dpkg-deb --extract ./*.deb unpacked
  cp -R "/usr/lib/python$version/test" "unpacked/usr/lib/python$version/test" ready
}

# Git's tests need its helper programs, so they run against a build of the same source.
install_git() {
  need cc make xz
  [ -e /usr/include/zlib.h ] || need zlib1g-dev
  own_apt update
  own_apt source --download-only git
  tar -xf git_*.orig.tar.xz -C ready --strip-components 1
  make -s -C ready -j "$(nproc)" CFLAGS=-O0 NO_CURL=1 NO_EXPAT=1 NO_GETTEXT=1 NO_OPENSSL=1 NO_PERL=1 NO_PYTHON=1 \
    NO_TCLTK=1 >&2
  printf %s "$(pwd -P)/ready" >ready/built-in
  find ready \( -name '*.[oa]' -o -name '*.c' -not -path 'ready/t/*' \) -delete
}

# relocate_git COPY: some files of a build name the folder that it was made in.
relocate_git() {
  local file text built_in
  built_in=$(<"$1/built-in")
  for file in "$1"/bin-wrappers/* "$1/GIT-BUILD-OPTIONS"; do
    text=$(<"$file")
    printf '%s\n' "${text//"$built_in"/"$1"}" >"$file"
  done
}

from_crates() {
  need_rust
  CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet --locked --debug --root ready --version "$2" "$1"
}

# apt-get on the distribution's archives as this machine has them set up, with their sources too.
# With `debian_release` set, they are those of that release. It keeps its lists in the working directory, so it
# needs no root and changes nothing of the machine's.
own_apt() {
  has apt-get || die "this suite comes from the packages of Debian or Ubuntu, and there is no apt-get here"
  if [ ! -d apt ]; then
    mkdir -p apt/lists/partial apt/sources
    local file
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/{debian,ubuntu}.sources; do
      [ ! -f "$file" ] || sed -E 's/^Types:.*/Types: deb deb-src/; /^deb /{p;s/^deb /deb-src /}' "$file" >"apt/sources/${file##*/}"
    done
    if [ -n "${debian_release:-}" ]; then
      is_debian || die "the kernels come from Debian's packages, and this system is not Debian"
      sed -i "s/$(os_release VERSION_CODENAME)/$debian_release/g" apt/sources/*
    fi
  fi
  apt-get -qq -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o Dir::Etc::SourceList=/dev/null \
    -o Dir::Etc::SourceParts="$PWD/apt/sources" -o APT::Sandbox::User="$(id -un)" "$@" >&2
}
