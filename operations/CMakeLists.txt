tollbox_library(operations DEPS crypto evm json policy text job_proto Boost::url
                TEST_DEPS test_support)

# Embeds each script that a job runs, as a string literal.
foreach(path tools/schema_validate.py sessions/mcp_client.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} script)
  cmake_path(GET path FILENAME name)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/operations/${name}.inc
       CONTENT "R\"script(@script@)script\"" @ONLY)
endforeach()
