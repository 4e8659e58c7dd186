tollbox_library(local DEPS config evm http_client json process service tlog pq
                TEST_DEPS test_support)

# Programs find these from their own folder, so that the tree can be packaged.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)
file(CREATE_LINK ${CMAKE_PREFIX_PATH} ${PROJECT_BINARY_DIR}/libexec/postgres SYMBOLIC)

# Runs at every build, since what it links to is in a cache that may have been emptied.
add_custom_target(local_chain COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/chain/install ${PROJECT_BINARY_DIR}
                  COMMENT "Checking the local chain")
add_dependencies(programs local_chain)
if(TARGET local_test)
  add_dependencies(local_test local_chain)
endif()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share)
add_custom_target(graphs COMMAND ${PROJECT_SOURCE_DIR}/monitoring/install ${PROJECT_BINARY_DIR}
                  COMMENT "Checking the graphs" VERBATIM)
add_custom_target(prometheus COMMAND ${PROJECT_SOURCE_DIR}/scripts/install-prometheus
                  ${PROJECT_BINARY_DIR}/libexec/prometheus COMMENT "Checking Prometheus" VERBATIM)
add_dependencies(programs graphs prometheus)

add_executable(with-postgres EXCLUDE_FROM_ALL with_postgres/main.cc)
tollbox_compile_as(PRODUCT with-postgres)
target_link_libraries(with-postgres PUBLIC local)
add_dependencies(tests with-postgres)
