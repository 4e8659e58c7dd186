# shellcheck shell=bash
# Sourced by the scripts: finds the checkout and the cache, and installs locked environments.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cache=${TOLLBOX_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tollbox}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd -P)
export TOLLBOX_CACHE=$cache

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Prints a short digest of the given files' contents, to name what is made from them.
digest_of() { cat "$@" | sha256sum | cut -c1-12; }

conda_forge() {
  [[ $(uname -sm) == "Linux x86_64" ]] || die "Tollbox needs x86-64 Linux, and this is $(uname -sm)."
  command -v micromamba >/dev/null ||
    die "micromamba is not on PATH. It is one file and needs no root: see
https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  MAMBA_ROOT_PREFIX=$cache/mamba micromamba "$@" --no-rc --yes --channel conda-forge --override-channels
}

# once FOLDER COMMAND...: runs the command to fill the folder, unless an earlier run finished it.
once() {
  local folder=$1
  shift
  [[ -e $folder.done && -d $folder ]] && return
  mkdir -p "$(dirname "$folder")"
  (
    flock 9
    [[ -e $folder.done && -d $folder ]] && exit
    rm -rf "$folder" "$folder.done"
    "$@" 9>&-
    touch "$folder.done"
  ) 9>"$folder.lock"
}

install_environment() {
  say "Installing the $1 environment from conda-forge into $2"
  conda_forge create --quiet --prefix "$2" --file "$root/env/$1.lock" >&2
}

# use_environment NAME: installs env/NAME.lock if need be, and puts its programs first on PATH.
use_environment() {
  local prefix
  prefix=$cache/env/$1-$(digest_of "$root/env/$1.lock")
  once "$prefix" install_environment "$1" "$prefix"
  export PATH=$prefix/bin:$PATH
  export "TOLLBOX_${1^^}_ENV=$prefix"
}
