# Compiler flags, the compiler cache and precompiled headers.

if(NOT TOLLBOX_CACHE)
  message(FATAL_ERROR "Run scripts/build, which installs the locked toolchain and calls CMake.")
endif()

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_COMPILER_LAUNCHER ccache)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The prebuilt Abseil links only with NDEBUG, so `assert` is off everywhere: use ABSL_CHECK.
set(flags -std=gnu++23 -fPIE -fstack-protector-strong -DNDEBUG -D_GLIBCXX_ASSERTIONS
          -DPROTOBUF_USE_DLLS)
add_link_options(-fuse-ld=lld -pie -Wl,--as-needed -Wl,-z,relro,-z,now)

set(TOLLBOX_SANITIZERS -fsanitize=address,undefined -fno-sanitize-recover=all)
# The prebuilt libraries have no sanitizer. So Abseil's hash tables must keep their plain layout, and
# Protobuf's repeated fields must not be poisoned, since its parser would fill them unseen.
set(TOLLBOX_SANITIZED_FLAGS ${TOLLBOX_SANITIZERS} -DNDEBUG_SANITIZER
                            -D__SANITIZER_DISABLE_CONTAINER_OVERFLOW__ -gline-tables-only)

if(TOLLBOX_FLAVOR STREQUAL "asan")
  list(APPEND flags ${TOLLBOX_SANITIZED_FLAGS})
  set(TOLLBOX_LINK_FLAGS ${TOLLBOX_SANITIZERS})
  set(TOLLBOX_OPTIMIZATION -O0)
else()
  set(TOLLBOX_OPTIMIZATION -O2 CACHE STRING "-O0 compiles faster, for trying changes")
endif()

# Sets TOLLBOX_<KIND>_FLAGS. The compiled header lives in the cache, under a
# name made from all that shapes it, so ccache sees the same input from every checkout.
function(precompile kind header optimization)
  set(source ${CMAKE_CURRENT_LIST_DIR}/${header})
  set(base ${CMAKE_CURRENT_LIST_DIR}/precompiled.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${base} text)
  if(NOT source STREQUAL base)
    file(READ ${source} more)
    string(APPEND text "${more}")
  endif()
  string(SHA256 key "${CMAKE_CXX_COMPILER} ${flags} ${optimization} ${text}")
  string(SUBSTRING ${key} 0 12 key)
  set(stem ${TOLLBOX_CACHE}/pch/${key})
  if(NOT EXISTS ${stem}.pch)
    message(NOTICE "Precompiling headers for ${kind} code")
    file(WRITE ${stem}.h "${text}")
    string(RANDOM partial)
    execute_process(
      COMMAND ${CMAKE_CXX_COMPILER} ${flags} ${optimization} -fpch-instantiate-templates
              -Xclang -fno-pch-timestamp -c -x c++-header ${stem}.h -o ${stem}.${partial}
      COMMAND_ERROR_IS_FATAL ANY)
    file(RENAME ${stem}.${partial} ${stem}.pch)
  endif()
  string(TOUPPER ${kind} kind)
  set(TOLLBOX_${kind}_FLAGS ${flags} ${optimization} "SHELL:-include-pch \"${stem}.pch\"" PARENT_SCOPE)
endfunction()

precompile(product precompiled.h ${TOLLBOX_OPTIMIZATION})
precompile(test precompiled_test.h -O0)

set(TOLLBOX_WARNINGS -Wall -Wextra -Wthread-safety -Werror -Wno-missing-designated-field-initializers
                     -Wno-nullability-extension -Wno-nullability-completeness)
