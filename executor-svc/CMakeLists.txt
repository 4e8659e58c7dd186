tollbox_library(executor EXCLUDE "(^|/)guest/init/"
                DEPS async config crypto executor_proto incident_proto json operations process rpc
                     sandbox_proto seccomp text Boost::url cares CURL::libcurl icui18n re2
                TEST_DEPS test_support)
tollbox_program(tollbox-executor main.cc executor service)

# Embeds each script that runs in a guest, for runtimes/guest_scripts.cc.
file(GLOB guest_scripts CONFIGURE_DEPENDS runtimes/*.py runtimes/*.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${guest_scripts})
foreach(path ${guest_scripts})
  file(READ ${path} script)
  cmake_path(GET path FILENAME file)
  string(APPEND embedded "{\"${file}\", R\"script(${script})script\"},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/executor-svc/guest_scripts.inc
     CONTENT "@embedded@" @ONLY)

# Programs find these from their own folder, so that the tree can be packaged.
set(libexec ${PROJECT_BINARY_DIR}/libexec)
set(images ${PROJECT_BINARY_DIR}/share/images)
file(MAKE_DIRECTORY ${libexec} ${images})
find_program(BWRAP bwrap REQUIRED)
file(CREATE_LINK ${BWRAP} ${libexec}/bwrap SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/scripts/provide-image ${libexec}/provide-image SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/env ${PROJECT_BINARY_DIR}/share/locks SYMBOLIC)

# The init runs inside any image, so it is static, and never sanitized.
file(GLOB init_sources CONFIGURE_DEPENDS guest/init/*.cc)
add_executable(tollbox-init ${init_sources} guest/protocol.cc guest/splice.cc)
target_include_directories(tollbox-init PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(tollbox-init PRIVATE -std=gnu++23 -Os -fstack-protector-strong
                       -D_GLIBCXX_ASSERTIONS ${TOLLBOX_WARNINGS})
set_target_properties(tollbox-init PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${libexec}
                      LINK_OPTIONS "-fuse-ld=lld;-static;-Wl,--gc-sections,--strip-all")
# A sandbox runs it as another user, whatever the builder's umask.
add_custom_command(TARGET tollbox-init POST_BUILD COMMAND chmod 755 $<TARGET_FILE:tollbox-init>)

# These run at every build, since what they link to is in a cache that may have been emptied.
add_custom_target(default_image
                  COMMAND ${PROJECT_SOURCE_DIR}/scripts/build-image default ${images}/default
                  COMMENT "Checking the sandbox image" VERBATIM)
add_custom_target(runsc COMMAND ${PROJECT_SOURCE_DIR}/scripts/install-runsc ${libexec}/runsc
                  COMMENT "Checking gVisor" VERBATIM)

add_dependencies(tollbox-executor tollbox-init default_image runsc)
if(TARGET executor_test)
  add_dependencies(executor_test tollbox-executor)
endif()
