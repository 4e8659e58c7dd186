# `cmake --install` makes the tree that docs/install.md describes. It has its own copies of shared
# libraries, so it gets a folder to itself.

if(CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT OR CMAKE_INSTALL_PREFIX STREQUAL "/usr/local")
  set_property(CACHE CMAKE_INSTALL_PREFIX PROPERTY VALUE /opt/tollbox)
endif()

install(CODE "set(script [[${PROJECT_SOURCE_DIR}/scripts/install-build]])
              set(build [[${PROJECT_BINARY_DIR}]])")
install(CODE [[
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX OUTPUT_VARIABLE prefix)
  set(tree "$ENV{DESTDIR}${prefix}")
  message(STATUS "Installing: ${tree}")
  execute_process(COMMAND "${script}" "${build}" "${tree}" COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB programs RELATIVE "${build}" "${build}/bin/tollbox*")
  foreach(program IN LISTS programs)
    file(RPATH_SET FILE "${tree}/${program}" NEW_RPATH "$ORIGIN/../lib")
  endforeach()
]])
