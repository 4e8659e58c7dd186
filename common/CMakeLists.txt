tollbox_library(async FOLDER async)
tollbox_library(files FOLDER files TEST_DEPS test_support)
tollbox_library(config FOLDER config DEPS files yaml TEST_DEPS test_support)
tollbox_library(http_client FOLDER http_client DEPS files CURL::libcurl)
tollbox_library(telemetry FOLDER telemetry DEPS async prometheus-cpp::pull)
tollbox_library(postgres FOLDER postgres DEPS async config telemetry pqxx pq TEST_DEPS test_support)
tollbox_library(process FOLDER process DEPS files TEST_DEPS test_support)
tollbox_library(tls FOLDER tls DEPS files telemetry OpenSSL::Crypto TEST_DEPS test_support)
tollbox_library(rpc FOLDER rpc DEPS async tls batch_proto health_proto gRPC::grpc++
                gRPC::grpc++_reflection TEST_DEPS executor_proto test_support)
tollbox_library(service FOLDER service DEPS config rpc absl::log_initialize absl::log_globals
                absl::log_sink_registry)

add_library(test_support STATIC EXCLUDE_FROM_ALL testing/support.cc)
tollbox_compile_as(TEST test_support)
target_link_libraries(test_support PUBLIC files GTest::gmock)
