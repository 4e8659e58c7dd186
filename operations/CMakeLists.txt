tollbox_library(operations DEPS crypto evm json policy text job_proto Boost::url
                TEST_DEPS test_support)

# Embeds the script that schema_validate runs, as a string literal.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tools/schema_validate.py)
file(READ tools/schema_validate.py script)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/operations/schema_validate.py.inc
     CONTENT "R\"script(@script@)script\"" @ONLY)
