# shellcheck shell=bash
# Sourced after environment.sh: what scripts/package and k8s/image/lay-out do to an installed tree.

images=()

# Fills images from each --image among the arguments, and operands from the rest.
read_image_options() {
  local image
  operands=()
  while (($# > 0)); do
    case $1 in
      --image=*) image=${1#*=} ;;
      --image) image=${2:-} && shift ;;
      *) operands+=("$1") && shift && continue ;;
    esac
    [[ $image =~ ^[[:alnum:]_][[:alnum:]_.-]*(=.+)?$ && ${image%%=*} != default ]] ||
      die "--image takes a shipped image such as data, or NAME=REFERENCE, or NAME=ARCHIVE."
    if [[ $image == *=* && -f ${image#*=} ]]; then image=${image%%=*}=$(realpath "${image#*=}"); fi
    images+=("$image")
    shift
  done
}

# add_images PREFIX: the executor offers each folder of share/images, with no config.
add_images() {
  local image source folder
  for image in "${images[@]}"; do
    source=${image#*=}
    if [[ $image != *=* ]]; then
      folder=$("${root:?}/scripts/build-image" "$image")
    else
      folder=$("$root/scripts/pull-image" "${source#docker://}")
    fi
    cp -RT --preserve=mode,timestamps --reflink=auto "$folder" "$1/share/images/${image%%=*}"
  done
}

# require_parts PREFIX [PART...]: a build goes on without some of these, and what is shipped must not.
require_parts() {
  local part
  for part in bin/tollbox{,-{gateway,payment,iam,executor,ledger}} \
    libexec/{bwrap,runsc,tollbox-init,tollbox-zygote.so} share/images/default/digest "${@:2}"; do
    [[ -s $1/$part ]] || die "The build has no $part. Run scripts/build, and cure what it warns of."
  done
}
