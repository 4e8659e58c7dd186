# shellcheck shell=bash
# Sourced after environment.sh. Runs clang-tidy on what the compiler compiles, which is mostly a
# folder at a time, and remembers each pass.

# Prints a line for each translation unit: its path, and then the project's files that it reads.
translation_units() {
  ninja -C "${root:?}/build/release" -t deps | awk -v root="$root/" '
    /^[^ ]/ { skip = /\/(fuzzed|[a-z]+_proto)\.dir\// || /STALE/; unit = files = "" }
    /^$/ && !skip { print unit files }
    /^ / { path = substr($0, 5)
           if (index(path, root) == 1) path = "../../" substr(path, length(root) + 1)
           if (path ~ /^(\/|\.\.\/\.\.\/(\.\.|cmake)\/)/) next
           if (!sub(/^\.\.\/\.\.\//, "", path)) path = "build/release/" path
           if (!unit && path ~ /\.(cc|cxx)$/) unit = path; else files = files " " path }'
}

# tidy_unit UNIT FILE...: a pass is named by all that it read, and by the tools' settings.
tidy_unit() {
  local mark
  mark=${cache:?}/tidy/$(digest_of .clang-tidy env/check.lock "$@")
  [[ -e $mark ]] && return
  clang-tidy -p build/release --quiet "$1" 2>/dev/null && touch "$mark"
}

# tidy [FOLDER...]: REQUIRES: a release build of programs and tests.
tidy() {
  local folders=("${@%/}")
  mkdir -p "$cache/tidy"
  # A unit that no longer exists stays in Ninja's log until this.
  ninja -C "$root/build/release" -t recompact
  export cache
  export -f tidy_unit digest_of
  # shellcheck disable=SC2016
  translation_units | grep -E "(^| )($(IFS='|' && echo "${folders[*]}"))[^ ]*\.cc( |$)" |
    xargs -P "$(nproc)" -L1 bash -c 'tidy_unit "$@"' tidy
}
