# shellcheck shell=bash
# Sourced after environment.sh: finds or installs the browser that tests the page.

# Sets TOLLBOX_CHROMIUM, unless there is no browser and no way to get one. Those tests then skip.
use_chromium() {
  local name
  [[ -n ${TOLLBOX_CHROMIUM:-} ]] && return
  for name in chromium chromium-browser google-chrome; do
    TOLLBOX_CHROMIUM=$(command -v "$name") && export TOLLBOX_CHROMIUM && return
  done
  # Ubuntu's package is only a stub for a snap.
  if ((EUID != 0)) || ! grep -qsx 'ID=debian' /etc/os-release; then
    say "The page's tests will skip. Install Chromium, or set TOLLBOX_CHROMIUM to its path."
    return
  fi
  say "Installing Debian's chromium"
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
  TOLLBOX_CHROMIUM=$(command -v chromium)
  export TOLLBOX_CHROMIUM
}
