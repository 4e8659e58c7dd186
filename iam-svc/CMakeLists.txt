tollbox_migrations(tollbox::iam)
tollbox_library(iam DEPS async config http_client iam_proto incident_proto operations policy postgres
                rpc outbox_proto session_proto TEST_DEPS postgres_testing)
tollbox_program(tollbox-iam main.cc iam service)
