tollbox_migrations(tollbox::ledger)
tollbox_library(ledger DEPS async discovery_proto history_proto ledger_proto postgres rpc tiles_proto tlog
                TEST_DEPS postgres_testing)
tollbox_program(tollbox-ledger main.cc ledger service)
