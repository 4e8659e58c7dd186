# shellcheck shell=bash
# Sourced after environment.sh. clang-tidy takes seconds a file, so each pass is remembered under a
# digest of the file, the project's headers that it includes, and the tools' settings.

# Prints a line for each compiled file: its path, and then its headers'.
dependencies() {
  ninja -C "${root:?}/build/release" -t deps | awk -v root="$root/" '
    /^$/ { print line; line = "" }
    /^ / { path = substr($0, 5)
           if (index(path, root) == 1) path = "../../" substr(path, length(root) + 1)
           if (sub(/^\.\.\/\.\.\//, "", path) && path !~ /^(\.\.|cmake\/)/) line = line path " " }'
}

tidy_file() {
  local inputs mark
  read -ra inputs < <(grep -m1 "^$1 " "$root/build/release/dependencies.txt") ||
    die "$1 is in no target."
  mark=${cache:?}/tidy/$(digest_of .clang-tidy env/check.lock "${inputs[@]}" protos/tollbox/job/v1/*)
  [[ -e $mark ]] && return
  clang-tidy -p build/release --quiet "$1" 2>/dev/null && touch "$mark"
}

# Checks the files that standard input lists. REQUIRES: a release build of programs and tests.
tidy() {
  mkdir -p "$cache/tidy"
  dependencies >"$root/build/release/dependencies.txt"
  export root cache
  export -f tidy_file digest_of die
  # shellcheck disable=SC2016
  xargs -r -P "$(nproc)" -n1 bash -c 'tidy_file "$1"' tidy
}
