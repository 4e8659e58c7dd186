tollbox_library(operations DEPS crypto json text job_proto TEST_DEPS test_support)
