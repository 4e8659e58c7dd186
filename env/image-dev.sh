# shellcheck shell=bash
# The recipe of the dev image. See scripts/build-image.

finish_image() {
  require_files /usr/bin/{ar,c++,cc,cmake,g++,gcc,ld,make,ninja,node-gyp,pkg-config} \
    /usr/include/node/node_api.h /usr/x86_64-conda-linux-gnu/sysroot/usr/include/stdio.h
}
