# Every library comes from the locked environment in env/build.lock.

find_package(absl CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(GTest CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(CURL REQUIRED)
find_package(Boost CONFIG REQUIRED COMPONENTS json url)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)

# Linked by plain name, as the compiler already searches the environment: pqxx, pq, secp256k1,
# seccomp, re2, z. CLI11 and cpp-httplib are headers only.

add_library(tollbox_base INTERFACE)
target_include_directories(tollbox_base INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(tollbox_base INTERFACE absl::absl_check absl::status absl::statusor
                      absl::status_macros absl::strings absl::str_format absl::synchronization absl::time
                      protobuf::libprotobuf)
