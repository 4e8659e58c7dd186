tollbox_library(operations DEPS crypto evm json text job_proto TEST_DEPS test_support)
