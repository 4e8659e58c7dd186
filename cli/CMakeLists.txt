tollbox_library(cli DEPS admin_proto operations policy rpc local evm http_client json operations tlog TEST_DEPS test_support)
tollbox_program(tollbox main.cc cli)
