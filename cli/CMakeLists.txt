tollbox_library(cli DEPS admin_proto books_proto evm history_proto http_client json local operations policy rpc
                tlog TEST_DEPS test_support)
tollbox_program(tollbox main.cc cli)
