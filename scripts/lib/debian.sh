# shellcheck shell=bash
# Sourced after environment.sh: takes single programs from Debian 13, where conda-forge has none.
# It needs apt-get but no root, and changes nothing outside the cache.

debian_mirror=${TOLLBOX_DEBIAN_MIRROR:-http://deb.debian.org/debian}

# The machine's own apt settings, such as a proxy, with sources and state of our own.
private_apt() {
  apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts="$PWD/none" \
    -o Dir::State::Lists="$PWD/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD/cache" \
    -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=1 \
    -o Acquire::http::Timeout=20 -c no-hooks.conf "$@"
}

# fetch_debian_program FOLDER NAME VERSION SHA256: puts the package's program at FOLDER/NAME.
fetch_debian_program() (
  say "Fetching $2 $3 from Debian into $1"
  mkdir -p "$1"/apt/{none,cache,lists/partial}
  cd "$1/apt" || exit
  # Ubuntu lacks Debian's keys, so it is the pinned hash that is trusted, and not the index.
  echo "deb [arch=amd64 trusted=yes] $debian_mirror trixie main" >sources.list
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >no-hooks.conf
  private_apt update 2>update.log || cat update.log >&2
  private_apt download "$2=$3" >&2
  sha256sum --check --quiet <<<"$4 $(echo "$2"_*.deb)" >&2
  dpkg-deb --extract "$2"_*.deb files
  install -m 755 "files/usr/bin/$2" "../$2"
  rm -rf "$1/apt"
)

# use_debian_program NAME VERSION SHA256: fetches it if need be, and puts it first on PATH.
use_debian_program() {
  local folder=${cache:?}/$1/${3:0:12}
  once "$folder" fetch_debian_program "$folder" "$@"
  export PATH=$folder:$PATH
}
