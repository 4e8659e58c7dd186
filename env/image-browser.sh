# shellcheck shell=bash
# Sourced by scripts/build-image: adds Debian's Chromium and playwright-core to the browser image.

# Chromium needs a newer C library than the image has, so it keeps all of Debian's to itself.
install_chromium() {
  local debian=$1 folder=/usr/lib/chromium libraries=$1/usr/lib/x86_64-linux-gnu
  cp -a "$debian$folder" usr/lib/
  # These draw with a GPU's drivers. Chromium has its own way to draw without one.
  rm -rf "$libraries"/{dri,gbm,libLLVM*,libgallium*,libz3*}
  cp -a "$libraries" ".$folder/debian"
  local patchelf=("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$debian/usr/bin/patchelf")
  # shellcheck disable=SC2016
  "${patchelf[@]}" --set-interpreter "$folder/debian/ld-linux-x86-64.so.2" --force-rpath \
    --set-rpath '$ORIGIN:$ORIGIN/debian:$ORIGIN/debian/pulseaudio' ".$folder/chromium-headless-shell"
  # Its own path would hide that one.
  "${patchelf[@]}" --remove-rpath ".$folder/debian/libpulse.so.0"
  "$libraries/ld-linux-x86-64.so.2" --inhibit-cache "$PWD$folder/chromium-headless-shell" --version >&2 ||
    die "Debian's Chromium does not start in the image."

  cat >usr/bin/chromium <<WRAPPER
#!/bin/sh
# Chromium's own sandbox needs namespaces, which a job may not make.
exec $folder/chromium-headless-shell --no-sandbox "\$@"
WRAPPER
  chmod 755 usr/bin/chromium
}

install_fonts() {
  mkdir -p usr/share/fonts
  cp -a "$1"/usr/share/fonts/* usr/share/fonts/
  cp -a "$1/usr/share/fontconfig" usr/share/
  rm -rf etc/fonts
  cp -a "$1/etc/fonts" etc/
}

install_playwright() {
  local project=$1/npm expected
  mkdir "$project"
  cp "${recipe:?}".npm/package{,-lock}.json "$project"
  usr/bin/node usr/lib/node_modules/npm/bin/npm-cli.js ci --prefix "$project" --ignore-scripts \
    --cache "${cache:?}/npm" --no-audit --no-fund --no-update-notifier --loglevel=error >&2
  mv "$project/node_modules/playwright-core" usr/lib/node_modules/
  # Most scripts ask for it by this name.
  ln -s playwright-core usr/lib/node_modules/playwright
  echo "playwright-core $(usr/bin/node -p 'require("./usr/lib/node_modules/playwright/package.json").version')" >>../packages

  # So that chromium.launch() needs no options, ours stands where Playwright would download its own.
  set_variable PLAYWRIGHT_BROWSERS_PATH /usr/lib/playwright
  expected=usr/lib/playwright/chromium_headless_shell-$(usr/bin/node -p '
    require("./usr/lib/node_modules/playwright/browsers.json")
      .browsers.find(({ name }) => name === "chromium-headless-shell").revision')
  mkdir -p "$expected/chrome-headless-shell-linux64"
  ln -s /usr/bin/chromium "$expected/chrome-headless-shell-linux64/chrome-headless-shell"
}

check_image_host() {
  command -v apt-get >/dev/null ||
    die "The browser image takes Chromium from Debian, and this machine has no apt-get. Name an OCI
image in its place, with executor.images.browser: {oci: REFERENCE}. See docs/sandbox.md."
}

finish_image() {
  local debian=$PWD/../debian
  unpack_debian_packages "$debian" chromium-headless-shell fonts-dejavu-core fonts-liberation \
    fonts-noto-color-emoji fonts-wqy-microhei patchelf >>../packages
  say "Installing Chromium and Playwright"
  install_chromium "$debian"
  install_fonts "$debian"
  install_playwright "$debian"
  rm -rf "$debian"
  require_files usr/lib/chromium/{chromium-headless-shell,debian/ld-linux-x86-64.so.2} \
    etc/fonts/fonts.conf usr/lib/node_modules/playwright-core/index.js
}
