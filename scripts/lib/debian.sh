# shellcheck shell=bash
# Sourced after environment.sh: takes packages from Debian 13, where conda-forge has none. It needs
# apt-get but no root, and changes nothing outside the cache.
#
# Debian replaces a package whenever it rebuilds it, so no version or hash would last. What is
# pinned is the keys that sign its index, and the version that came is recorded.

debian_mirror=${TOLLBOX_DEBIAN_MIRROR:-http://deb.debian.org/debian}
debian_keys='4d097bb93f83d731f475c5b92a0c2fcf108cfce1d4932792fca72d00b48d198b  debian-archive-trixie-stable.asc
844c07d242db37f283afab9d5531270a0550841e90f9f1a9c3bd599722b808b7  debian-archive-trixie-security-automatic.asc'

# The machine's own apt settings, such as a proxy, with sources and state of our own.
private_apt() {
  apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts="$PWD/none" \
    -o Dir::State::Lists="$PWD/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD/cache" \
    -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=1 \
    -o Acquire::http::Timeout=20 -o Debug::NoLocking=true -c own.conf "$@" >&2
}

# enter_apt SOURCE...: moves this subshell into a folder of its own, and reads the sources' indexes.
enter_apt() {
  command -v apt-get >/dev/null || die "This needs Debian's packages, and there is no apt-get."
  apt_folder=$(mktemp -d)
  trap 'rm -rf "$apt_folder"' EXIT
  cd "$apt_folder" || exit
  mkdir -p none cache/archives/partial lists/partial
  printf 'deb %s main\n' "$@" >sources.list
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >own.conf
  echo 'APT::Architecture "amd64"; #clear APT::Architectures;' >>own.conf
  private_apt update --error-on=any 2>update.log ||
    die "Debian's index could not be read. TOLLBOX_DEBIAN_MIRROR names another mirror. $(<update.log)"
}

# Ubuntu lacks these keys. They come from an index that nothing has vouched for yet, so their
# hashes do.
fetch_debian_keys() (
  mkdir -p "$1"
  enter_apt "[trusted=yes] $debian_mirror trixie"
  private_apt download debian-archive-keyring
  dpkg-deb --fsys-tarfile ./*.deb >files.tar
  while read -r _ key; do
    tar --extract --to-stdout --file files.tar "./etc/apt/trusted.gpg.d/$key" >"$1/$key"
  done <<<"$debian_keys"
  cd "$1" && sha256sum --check --quiet <<<"$debian_keys" >&2
)

# debian_sources [security]: sets sources to apt's lines for Debian 13, without their first and last
# words. With that word, security updates are taken too.
debian_sources() {
  local keys
  keys=${cache:?}/debian/keys-$(digest_of <<<"$debian_keys")
  once "$keys" fetch_debian_keys "$keys"
  sources=("[signed-by=$keys/debian-archive-trixie-stable.asc] $debian_mirror trixie"
    ${1:+"[signed-by=$keys/debian-archive-trixie-security-automatic.asc] $debian_mirror-security trixie-security"})
}

# enter_debian [security]
enter_debian() {
  local sources
  debian_sources "$@"
  enter_apt "${sources[@]}"
}

# unpack_debian_packages FOLDER PACKAGE...: unpacks them and all that they depend on, and runs none
# of their scripts. Prints the name and version of each.
unpack_debian_packages() (
  mkdir -p "$1"
  folder=$(realpath "$1")
  say "Fetching ${*:2} from Debian"
  enter_debian security
  private_apt install --download-only --no-install-recommends "${@:2}"
  for package in cache/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" |
      tar --extract --keep-directory-symlink --no-same-owner --directory "$folder"
    dpkg-deb --show "$package" | tr '\t' ' '
  done
)

# fetch_debian_program FOLDER NAME: puts the package's program at FOLDER/NAME, and its version in
# FOLDER/version.
fetch_debian_program() (
  say "Fetching $2 from Debian into $1"
  mkdir -p "$1"
  enter_debian
  private_apt download "$2"
  dpkg-deb --extract "$2"_*.deb files
  install -m 755 "files/usr/bin/$2" "$1/$2"
  dpkg-deb --field "$2"_*.deb Version >"$1/version"
)

# use_debian_program NAME: fetches it if need be, and puts it first on PATH.
use_debian_program() {
  local folder=${cache:?}/debian/$1
  once "$folder" fetch_debian_program "$folder" "$1"
  export PATH=$folder:$PATH
}
