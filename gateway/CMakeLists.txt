include(embedded.cmake)
tollbox_library(gateway DEPS operations tlog service account_proto admin_proto books_proto
                executor_proto gateway_proto iam_proto ledger_proto payment_proto Boost::headers
                discovery_proto sandbox_proto session_proto
                TEST_DEPS test_support)
tollbox_program(tollbox-gateway main.cc gateway)
