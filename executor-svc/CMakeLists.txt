tollbox_library(executor EXCLUDE "(^|/)guest/(helpers|init|zygote)/"
                DEPS async config crypto executor_proto incident_proto json operations process rpc
                     sandbox_proto seccomp text Boost::url cares CURL::libcurl icui18n re2
                TEST_DEPS test_support)
tollbox_program(tollbox-executor main.cc executor service)

# Embeds each script that runs in a guest, for runtimes/program.cc.
file(GLOB guest_scripts CONFIGURE_DEPENDS runtimes/*.py runtimes/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${guest_scripts})
foreach(path ${guest_scripts})
  file(READ ${path} script)
  cmake_path(GET path FILENAME file)
  string(APPEND embedded "{\"${file}\", R\"script(${script})script\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/executor-svc/runtimes/guest_scripts.inc
     CONTENT "@embedded@" @ONLY)

# Programs find these from their own folder, so that the tree can be packaged.
set(libexec ${PROJECT_BINARY_DIR}/libexec)
set(images ${PROJECT_BINARY_DIR}/share/images)
file(MAKE_DIRECTORY ${libexec} ${images})
find_program(BWRAP bwrap REQUIRED)
file(CREATE_LINK ${BWRAP} ${libexec}/bwrap SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/scripts/provide-image ${libexec}/provide-image SYMBOLIC)
foreach(script check-host install-gvisor)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/scripts/${script} ${libexec}/${script} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/env ${PROJECT_BINARY_DIR}/share/locks SYMBOLIC)

# What runs inside an image needs no library of the host's, and is never sanitized.
file(GLOB init_sources CONFIGURE_DEPENDS guest/init/*.cc)
list(FILTER init_sources EXCLUDE REGEX "/main\\.cc$")
add_library(guest OBJECT ${init_sources} guest/packet.cc guest/protocol.cc guest/splice.cc)
target_include_directories(guest PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(guest PUBLIC -std=gnu++23 -Os -fPIC -fvisibility=hidden
                       -fstack-protector-strong -D_GLIBCXX_ASSERTIONS ${TOLLBOX_WARNINGS})

file(GLOB helper_sources CONFIGURE_DEPENDS guest/helpers/*.cc)
add_executable(tollbox-init guest/init/main.cc guest/tar.cc ${helper_sources})
set_target_properties(tollbox-init PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${libexec}
                      LINK_OPTIONS "-fuse-ld=lld;-static;-Wl,--gc-sections,--strip-all")

# The image's Python loads this, so it uses the image's C library.
file(GLOB zygote_sources CONFIGURE_DEPENDS guest/zygote/*.cc)
add_library(tollbox-zygote MODULE ${zygote_sources})
set_target_properties(tollbox-zygote PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${libexec} PREFIX ""
                      LINK_OPTIONS "-fuse-ld=lld;-static-libstdc++;-static-libgcc;\
-Wl,--gc-sections,--strip-all,--exclude-libs=ALL,-Bsymbolic,--no-undefined,-z,now")

foreach(target tollbox-init tollbox-zygote)
  target_link_libraries(${target} PRIVATE guest)
  # A sandbox runs it as another user, whatever the builder's umask.
  add_custom_command(TARGET ${target} POST_BUILD COMMAND chmod 755 $<TARGET_FILE:${target}>)
endforeach()

# These run at every build, since what they link to is in a cache that may have been emptied.
add_custom_target(default_image
                  COMMAND ${PROJECT_SOURCE_DIR}/scripts/build-image default ${images}/default
                  COMMAND ${PROJECT_SOURCE_DIR}/scripts/build-node-snapshot ${images}/default
                          ${PROJECT_BINARY_DIR}/share/snapshots
                  COMMENT "Checking the sandbox image" VERBATIM)
add_custom_target(runsc COMMAND ${PROJECT_SOURCE_DIR}/scripts/install-runsc ${libexec}/runsc
                  COMMENT "Checking gVisor" VERBATIM)

add_dependencies(tollbox-executor tollbox-init tollbox-zygote default_image runsc)
if(TARGET executor_test)
  add_dependencies(executor_test tollbox-executor)
endif()
