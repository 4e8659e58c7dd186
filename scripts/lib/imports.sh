# shellcheck shell=bash
# Imports go one way: services, cli and local -> operations -> libs and protos. The first three may
# also use common, which knows nothing of the product.

# Prints the top-level folders that a file may include from, besides its own.
allowed_imports() {
  local for_tests=
  [[ $1 == *_test.cc || $1 == */testing/* ]] && for_tests="common tollbox"
  case $1 in
    common/rpc/*) echo "grpc tollbox" ;;
    # Configs and policies have one reader of YAML, which is pure code.
    common/config/document.cc) echo libs ;;
    common/*) echo "$for_tests" ;;
    libs/*) echo "$for_tests" ;;
    operations/*) echo "libs tollbox $for_tests" ;;
    fuzz/*) echo "operations libs tollbox executor-svc payment-svc" ;;
    bench/*) echo "libs common executor-svc" ;;
    # `tollbox up` is a command that runs the supervisor.
    cli/*) echo "operations libs tollbox common local" ;;
    *) echo "operations libs tollbox common" ;;
  esac
}

# Checks the files that standard input lists.
check_imports() {
  local file folder status=0
  while IFS=: read -r file folder; do
    folder=${folder#*\"}
    [[ " ${file%%/*} $(allowed_imports "$file") " == *" $folder "* ]] && continue
    echo "$file must not include from $folder/" >&2
    status=1
  done < <(xargs grep -HoE '^#include "[^/"]+' | sort -u)
  return $status
}

# Prints "FOLDER FOLDER" for each include of the listed files, named at the level where the two paths
# part: a/b/c.cc including a/d/e/f.h gives "a/b a/d". Files beside subfolders count as one folder.
# Tests and main.cc are left out, since they wire a whole service together and nothing includes them.
folder_imports() {
  grep -vE '_test\.cc$|/testing/|(^|/)main\.cc$' | xargs grep -HoE '^#include "[^"]+' |
    awk -F':#include "' '{
      depth = split($1, from, "/"); other_depth = split($2, to, "/")
      for (shared = ""; from[++level] == to[level] && level < depth && level < other_depth;)
        shared = shared from[level] "/"
      importer = shared (level < depth ? from[level] : "*")
      imported = shared (level < other_depth ? to[level] : "*")
      if (importer != imported) print importer, imported
      level = 0 }' | sort -u
}

# Fails, naming the folders, if those of the files that standard input lists include one another in
# a cycle of any length.
check_cycles() { folder_imports | tsort >/dev/null; }
