# shellcheck shell=bash
# Imports go one way: services, cli and local -> operations -> libs and protos. The first three may
# also use common, which knows nothing of the product.

# Prints the top-level folders that a file may include from, besides its own.
allowed_imports() {
  local for_tests=
  [[ $1 == *_test.cc || $1 == */testing/* ]] && for_tests="common tollbox"
  case $1 in
    common/rpc/*) echo "grpc tollbox" ;;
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
