include(embedded.cmake)
tollbox_library(gateway DEPS operations tlog http_client service account_proto admin_proto books_proto
                executor_proto gateway_proto iam_proto ledger_proto payment_proto Boost::headers
                discovery_proto outbox_proto sandbox_proto session_proto z
                TEST_DEPS test_support)
tollbox_program(tollbox-gateway main.cc gateway)
set_source_files_properties(mcp/protocol.cc PROPERTIES COMPILE_DEFINITIONS
                            TOLLBOX_VERSION="${PROJECT_VERSION}")
