tollbox_migrations(tollbox::payment)
tollbox_library(payment DEPS operations evm http_client postgres service account_proto books_proto
                discovery_proto history_proto ledger_proto payment_proto TEST_DEPS postgres_testing test_support)
tollbox_program(tollbox-payment main.cc payment)
