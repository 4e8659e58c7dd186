# How a folder becomes a target. Sources are found by name:
#   main.cc     a program          *_test.cc   a test
#   testing/    helpers for tests  other .cc   the library

add_custom_target(programs)
add_custom_target(tests)

function(tollbox_compile_as kind target)
  target_compile_options(${target} PRIVATE ${TOLLBOX_${kind}_FLAGS} ${TOLLBOX_WARNINGS})
  target_link_options(${target} PRIVATE ${TOLLBOX_LINK_FLAGS})
  target_link_libraries(${target} PUBLIC tollbox_base)
endfunction()

# Compiles each folder's files as one, since the headers that they share cost more than they do. So
# the files of a folder must not give two of their private helpers the same name.
function(tollbox_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP
                        UNITY_BUILD_RELOCATABLE ON)
  foreach(source ${ARGN})
    string(REGEX MATCH "^[^/]+/" folder ${source})
    string(MAKE_C_IDENTIFIER "${folder}${target}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# tollbox_library(NAME [FOLDER dir] [EXCLUDE regex] [DEPS ...] [TEST_DEPS ...])
# Also makes NAME_testing from testing/ and the program NAME_test, where there are such files.
function(tollbox_library name)
  cmake_parse_arguments(arg "" "FOLDER;EXCLUDE" "DEPS;TEST_DEPS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       ${CMAKE_CURRENT_SOURCE_DIR}/${arg_FOLDER}/*.cc)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
  endif()
  list(FILTER sources EXCLUDE REGEX "(^|/)main\\.cc$")
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cc$")
  list(FILTER sources EXCLUDE REGEX "_test\\.cc$")
  set(helpers ${sources})
  list(FILTER helpers INCLUDE REGEX "(^|/)testing/")
  list(FILTER sources EXCLUDE REGEX "(^|/)testing/")

  if(sources)
    add_library(${name} STATIC ${sources})
    tollbox_compile_as(PRODUCT ${name})
    tollbox_unite(${name} ${sources})
    target_link_libraries(${name} PUBLIC ${arg_DEPS})
  else()
    add_library(${name} INTERFACE)
    target_link_libraries(${name} INTERFACE tollbox_base ${arg_DEPS})
  endif()

  set(test_deps ${name} ${arg_TEST_DEPS} GTest::gmock)
  if(helpers)
    add_library(${name}_testing STATIC EXCLUDE_FROM_ALL ${helpers})
    tollbox_compile_as(TEST ${name}_testing)
    tollbox_unite(${name}_testing ${helpers})
    target_link_libraries(${name}_testing PUBLIC ${test_deps})
    set(test_deps ${name}_testing)
  endif()
  if(tests)
    add_executable(${name}_test EXCLUDE_FROM_ALL ${tests})
    tollbox_compile_as(TEST ${name}_test)
    tollbox_unite(${name}_test ${tests})
    target_link_libraries(${name}_test PUBLIC ${test_deps} GTest::gmock_main)
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_dependencies(tests ${name}_test)
  endif()
endfunction()

# tollbox_program(NAME MAIN_FILE LIBRARY...)
function(tollbox_program name main)
  add_executable(${name} ${main})
  tollbox_compile_as(PRODUCT ${name})
  target_link_libraries(${name} PUBLIC ${ARGN})
  add_dependencies(programs ${name})
endfunction()

# tollbox_migrations(NAMESPACE)
# Embeds migrations/*.sql as NAMESPACE::kMigrations in "<folder>/migrations.h".
function(tollbox_migrations namespace)
  file(GLOB files CONFIGURE_DEPENDS migrations/*.sql)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(path ${files})
    file(READ ${path} sql)
    cmake_path(GET path FILENAME file)
    string(APPEND entries "    {\"${file}\", R\"sql(${sql})sql\"},\n")
  endforeach()
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/migrations.h.in
                 ${PROJECT_BINARY_DIR}/generated/${folder}/migrations.h @ONLY)
endfunction()
