# shellcheck shell=bash
# Sourced after environment.sh, with the build environment in use: installs locked npm packages.

install_node_modules() {
  say "Installing the npm packages of ${1#"${root:?}"/} into $2"
  mkdir -p "$2"
  cp "$1/package.json" "$1/package-lock.json" "$2"
  (cd "$2" && npm ci --ignore-scripts --cache "${cache:?}/npm" --no-audit --no-fund \
    --no-update-notifier --loglevel=error >&2)
}

# use_node_modules FOLDER: installs the folder's locked packages into the cache if need be, where
# every checkout shares them, and links FOLDER/node_modules to them.
use_node_modules() {
  local folder prefix
  folder=$(cd "$1" && pwd -P)
  prefix=${cache:?}/node/${folder##*/}-$(digest_of "$folder/package.json" "$folder/package-lock.json")
  once "$prefix" install_node_modules "$folder" "$prefix"
  [[ $(readlink "$folder/node_modules") == "$prefix/node_modules" ]] && return
  rm -rf "$folder/node_modules"
  ln -sfn "$prefix/node_modules" "$folder/node_modules"
}
