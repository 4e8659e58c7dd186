# shellcheck shell=bash
# Sourced after environment.sh. clang-tidy spends seconds on the libraries' headers for each file, so
# files are checked several at a time, and each pass is remembered.

# Prints a line for each compiled file: its path, and then its headers'.
dependencies() {
  ninja -C "${root:?}/build/release" -t deps | awk -v root="$root/" '
    /^$/ { print line; line = "" }
    /^ / { path = substr($0, 5)
           if (index(path, root) == 1) path = "../../" substr(path, length(root) + 1)
           if (sub(/^\.\.\/\.\.\//, "", path) && path !~ /^(\.\.|cmake\/)/) line = line path " " }'
}

# Names a pass by the file, the project's headers that it includes, and the tools' settings.
mark_of() {
  local inputs
  read -ra inputs < <(grep -m1 "^$1 " "$root/build/release/dependencies.txt") ||
    die "$1 is in no target."
  echo "${cache:?}/tidy/$(digest_of .clang-tidy env/check.lock "${inputs[@]}" protos/tollbox/job/v1/*)"
}

tidy_file() {
  local mark
  mark=$(mark_of "$1") || return
  [[ -e $mark ]] && return
  clang-tidy -p build/release --quiet "$1" 2>/dev/null && touch "$mark"
}

# Checks the files as one text, in the place and with the flags of the first.
tidy_together() (
  text=$(mktemp)
  trap 'rm -f "$text" "$text.json"' EXIT
  cat "$@" >"$text"
  printf '{"version": 0, "roots": [{"type": "file", "name": "%s", "external-contents": "%s"}]}' \
    "$root/$1" "$text" >"$text.json"
  clang-tidy -p build/release --quiet --vfsoverlay "$text.json" "$1" &>/dev/null
)

# A batch that fails is checked file by file, since the fault may be only that two names collide.
tidy_batch() {
  local file mark marks=() unchecked=() status=0
  for file; do
    mark=$(mark_of "$file") || return
    [[ -e $mark ]] || { marks+=("$mark") && unchecked+=("$file"); }
  done
  if ((${#unchecked[@]} > 1)) && tidy_together "${unchecked[@]}"; then touch "${marks[@]}"; fi
  for file in "${unchecked[@]}"; do tidy_file "$file" || status=1; done
  return $status
}

# Prints the files in batches, one a line. Those of a batch have the same flags, and come from
# different folders, which means different namespaces.
batches() {
  awk -F/ '
    /(^|\/)main\.cc$|^fuzz\/|\/guest\// { print; next }
    { kind = /_test\.cc$|\/testing\// ? "test" : "product"
      shared = $1 == "libs" || $1 == "common"
      key = kind shared (++seen[kind, shared ? $2 : $1])
      batch[key] = $0 (batch[key] ? " " batch[key] : "") }
    END { for (key in batch) print batch[key] }'
}

# Checks the files that standard input lists. REQUIRES: a release build of programs and tests.
tidy() {
  mkdir -p "$cache/tidy"
  dependencies >"$root/build/release/dependencies.txt"
  export root cache
  export -f mark_of tidy_file tidy_together tidy_batch digest_of die
  # shellcheck disable=SC2016
  batches | xargs -r -P "$(nproc)" -L1 bash -c 'tidy_batch "$@"' tidy
}
