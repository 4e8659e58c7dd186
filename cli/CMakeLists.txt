tollbox_library(cli DEPS admin_proto books_proto evm executor_proto history_proto http_client json local
                operations policy rpc tlog TEST_DEPS test_support)
tollbox_program(tollbox main.cc cli)
set_source_files_properties(command_line.cc PROPERTIES COMPILE_DEFINITIONS
                            TOLLBOX_VERSION="${PROJECT_VERSION}")
