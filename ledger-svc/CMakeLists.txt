tollbox_migrations(tollbox::ledger)
tollbox_library(ledger DEPS async ledger_proto postgres tlog TEST_DEPS postgres_testing)
tollbox_program(tollbox-ledger main.cc ledger service)
