# shellcheck shell=bash
# Sourced after environment.sh: installs Go, for the auditor in integration-tests.

# Go ships golang.org/x/mod/sumdb with its own source, so no module is ever downloaded.
copy_go_packages() { mkdir "$1" && cp -r "$(go env GOROOT)/src/cmd/vendor" "$1/src"; }

use_go() {
  use_environment go
  export GO111MODULE=off GOTOOLCHAIN=local GOFLAGS='' CGO_ENABLED=0 GOCACHE=${cache:?}/go/build
  GOPATH=$cache/go/path-$(digest_of "${root:?}/env/go.lock")
  export GOPATH
  once "$GOPATH" copy_go_packages "$GOPATH"
}
