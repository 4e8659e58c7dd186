# shellcheck shell=bash
# Sourced after environment.sh and debian.sh: installs QEMU, and makes the image that the tests in
# integration-tests/vm boot.

install_vm_programs() {
  type qemu-system-x86_64 mmdebstrap mke2fs ssh &>/dev/null && return
  local packages=(qemu-system-x86 mmdebstrap e2fsprogs openssh-client)
  ((EUID == 0)) || die "The virtual machine needs these packages: ${packages[*]}"
  say "Installing ${packages[*]}"
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
}

# make_vm_image FOLDER: leaves root.img, its kernel, and the key that logs in to it.
make_vm_image() {
  local recipe=${root:?}/integration-tests/vm sources
  ((EUID == 0)) || die "Only root can make the virtual machine's image."
  say "Making a Debian 13 machine in $1"
  mkdir -p "$1"
  debian_sources security
  # The kernel has NVMe and ext4 built in, so it needs no initramfs.
  printf 'deb %s main\n' "${sources[@]}" |
    INITRD=No mmdebstrap --quiet --variant=apt --include="$(paste -sd, "$recipe/packages")" \
      --aptopt='APT::Sandbox::User "root"' --dpkgopt=force-unsafe-io trixie "$1/root" - >&2
  ssh-keygen -q -t ed25519 -N '' -C '' -f "$1/key"
  SYSTEMD_LOG_LEVEL=err chroot "$1/root" bash -c "$(<"$recipe/set-up-image")" <"$1/key.pub" >&2
  echo "guest $(<"$1/root/etc/ssh/ssh_host_ed25519_key.pub")" >"$1/known_hosts"
  cp "$1"/root/boot/vmlinuz-* "$1/kernel"
  mke2fs -q -t ext4 -O ^has_journal -d "$1/root" "$1/root.img" 20G >&2
  rm -rf --one-file-system "$1/root"
}

# Sets TOLLBOX_VM_IMAGE to the image's folder.
use_vm() {
  PATH=$PATH:/usr/sbin
  install_vm_programs
  TOLLBOX_VM_IMAGE=${cache:?}/vm/$(digest_of "$root"/integration-tests/vm/{packages,set-up-image})
  export TOLLBOX_VM_IMAGE
  once "$TOLLBOX_VM_IMAGE" make_vm_image "$TOLLBOX_VM_IMAGE"
}
