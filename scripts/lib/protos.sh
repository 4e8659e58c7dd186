# shellcheck shell=bash
# Sourced after environment.sh, with the check environment in use.

# What callers and administrators call. The protos between our own services may change.
public_services=(
  gateway.v1.{Gateway,Session}Service
  admin.v1.AdminService
  books.v1.BooksService
  history.v1.HistoryService
  iam.v1.AccessService
  incident.v1.{Restriction,SessionAdmin}Service
  ledger.v1.LogService
)

# public_protos INPUT: prints an image of those services, and of every message that they use.
public_protos() { buf build "$1" "${public_services[@]/#/--type=tollbox.}" --output -; }

# Fails if a program that was written for the last release would break.
check_public_protos() {
  local released=${root:?}/build/released-protos.binpb
  mkdir -p "$root/build"
  public_protos "$root/integration-tests/release/protos.binpb" >"$released"
  public_protos "$root/protos" | buf breaking - --against "$released" --config "$root/protos/buf.yaml"
}
