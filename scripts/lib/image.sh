# shellcheck shell=bash
# Sourced after environment.sh: what every sandbox image needs, whatever it is made from. The
# functions work in the image's root, whose links may lead anywhere, so none of them follows one.
#
# An image is a folder of these, which executor-svc/images/image.cc reads:
#   root/        what a job sees as /
#   digest       for receipts
#   environment  NAME=value, each ended by NUL. A later one overrides an earlier one.
#   packages     lines of NAME VERSION
#   parts        lines of NAME PATH, for what some operations need
#   workdir      only in an OCI image: where its commands start

default_path=/home/user/.local/bin:/usr/bin:/bin

# With TOLLBOX_IF_BUILT set, a script ends here, where the work would begin.
stop_unless_building() { [[ -z ${TOLLBOX_IF_BUILT:-} ]] || exit 3; }

# image_once FOLDER COMMAND...: as once, in the new image's root.
image_once() {
  [[ -e $1.done && -d $1 ]] || stop_unless_building
  once "$1" in_new_image "$@"
}

in_new_image() (
  umask 022
  mkdir -p "$1/root"
  cd "$1/root" || exit
  touch ../environment ../packages
  "${@:2}"
)

set_variable() { printf '%s=%s\0' "$1" "$2" >>../environment; }

# variable NAME FALLBACK
variable() {
  local entry value=$2
  while IFS= read -rd '' entry; do
    if [[ $entry == "$1="* ]]; then value=${entry#*=}; fi
  done <../environment
  printf '%s\n' "$value"
}

# Prints where a path leads for a job, whose links cannot leave the root.
resolve() {
  local found='' rest=$1/ step hops=0
  while [[ -n $rest ]]; do
    step=${rest%%/*} rest=${rest#*/}
    if [[ $step == .. ]]; then
      found=${found%/*}
    elif [[ -n $step && $step != . && ! -L .$found/$step ]]; then
      found+=/$step
    elif [[ -n $step && $step != . ]]; then
      ((++hops < 40)) || { echo /dev/null/loop && return; }
      rest=$(readlink ".$found/$step")/$rest
      if [[ $rest == /* ]]; then found=''; fi
    fi
  done
  printf '%s\n' "${found:-/}"
}

has() { [[ -e .$(resolve "$1") ]]; }

require_files() {
  local path
  for path; do has "$path" || die "The image lacks $path."; done
}

# Prints the first of the paths that the image has, if any.
first_of() {
  local path
  for path; do has "$path" && printf '%s\n' "$path" && return; done
  return 0
}

on_path() {
  local folders
  IFS=: read -ra folders <<<"$(variable PATH "$default_path")"
  first_of "${folders[@]/%//$1}"
}

# python_module PYTHON NAME
python_module() {
  local prefix folder
  [[ -n $1 ]] || return 0
  for prefix in "${1%/bin/*}" "$(resolve "$1" | sed 's|/bin/[^/]*$||')" /usr/local; do
    for folder in ".$(resolve "$prefix/lib")"/python3*; do
      first_of "${folder#.}"/{site,dist}-packages/"$2"
    done
  done | sed -n 1p
}

# The names are those of operations/sandbox/image_parts.cc.
list_parts() {
  local python modules
  python=$(on_path python3)
  IFS=: read -ra modules <<<"$(variable NODE_PATH /usr/lib/node_modules):/usr/lib/node_modules:/usr/local/lib/node_modules"
  printf '%s %s\n' \
    shell "$(first_of /bin/bash /usr/bin/bash /usr/local/bin/bash /bin/sh)" \
    bash "$(on_path bash)" \
    python3 "$python" \
    IPython "$(python_module "$python" IPython)" \
    mcp "$(python_module "$python" mcp)" \
    node "$(on_path node)" \
    chromium "$(for name in chromium{-headless-shell,,-browser}; do on_path "$name"; done | sed -n 1p)" \
    playwright-core "$(first_of "${modules[@]/%//playwright-core}")" | grep -v ' $'
}

# Each becomes a true folder, whatever it was.
claim_folders() {
  local folder
  for folder; do
    [[ -d $folder && ! -L $folder ]] || { rm -f "$folder" && mkdir "$folder"; }
  done
}

# replace_file PATH: writes standard input there. Its folder must have been claimed.
replace_file() {
  local text
  text=$(cat)
  rm -rf "$1"
  printf '%s\n' "$text" >"$1"
}

# add_account FILE LINE: puts the sandbox's user in place of any other of its name or number.
add_account() {
  {
    if [[ -f $1 && ! -L $1 ]]; then grep -vE '^user:|^[^:]*:[^:]*:1000:' "$1" || true; fi
    echo "$2"
  } | replace_file "$1"
}

# The last step: adds what a container's runtime would, and what the launchers mount things on.
seal_image() {
  require_files /bin/sh
  claim_folders etc home run var
  rm -rf dev home/user init proc tmp var/tmp workspace etc/mtab
  mkdir dev home/user proc tmp workspace
  touch init
  ln -s ../tmp var/tmp
  ln -s ../proc/self/mounts etc/mtab
  list_parts >../parts
  add_account etc/passwd "user:x:1000:1000:Sandbox User:/home/user:$(sed -n 's/^shell //p' ../parts)"
  add_account etc/group user:x:1000:
  replace_file etc/hostname <<<sandbox
  replace_file etc/hosts <<<$'127.0.0.1 localhost\n127.0.0.1 sandbox\n::1 localhost ip6-localhost ip6-loopback'
  replace_file etc/resolv.conf <<<$'# There is no DNS here. The proxy looks names up.\noptions timeout:1 attempts:1'
  # Jobs own none of it, and must be able to read all of it.
  chmod -R u=rwX,go=rX,a-s .
}
