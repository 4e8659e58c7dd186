# libFuzzer programs, which scripts/fuzz builds and runs. Only the parsers are compiled again, with
# coverage and sanitizers. The libraries hold them too, but the link keeps its first copy.

add_custom_target(fuzzers)
if(NOT TOLLBOX_FLAVOR STREQUAL "release")
  return()
endif()
add_dependencies(tests fuzzers)

function(instrument target)
  target_compile_options(${target} PRIVATE ${flags} ${TOLLBOX_SANITIZED_FLAGS}
                         -fsanitize=fuzzer-no-link -O1 ${TOLLBOX_WARNINGS}
                         "SHELL:-Xclang -fno-pch-timestamp")
  target_link_libraries(${target} PRIVATE tollbox_base)
endfunction()

set(parsers
    executor-svc/guest/protocol.cc
    executor-svc/tools/math/expression.cc
    libs/evm/abi.cc libs/evm/transaction.cc libs/evm/types.cc
    libs/json/number.cc libs/json/parse.cc
    libs/policy/condition.cc libs/policy/document/document.cc
    libs/policy/parse/parse.cc libs/policy/parse/read_condition.cc libs/yaml/yaml.cc
    payment-svc/rails/erc7710/delegation.cc
    payment-svc/rails/eip3009/charge.cc payment-svc/rails/stripe/charge.cc
    payment-svc/rails/tempo/charge.cc payment-svc/protocols/mpp.cc
    payment-svc/protocols/protocol.cc payment-svc/protocols/x402.cc)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
add_library(fuzzed OBJECT EXCLUDE_FROM_ALL ${parsers})
instrument(fuzzed)
target_precompile_headers(fuzzed PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h)
add_dependencies(fuzzed payment_proto)
# Or clang-tidy would check each file twice.
set_target_properties(fuzzed PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

foreach(name evm expression init_protocol payment_headers policy)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${name}.cc)
  instrument(fuzz_${name})
  target_precompile_headers(fuzz_${name} REUSE_FROM fuzzed)
  target_link_options(fuzz_${name} PRIVATE ${TOLLBOX_SANITIZERS} -fsanitize=fuzzer
                      LINKER:--allow-multiple-definition)
  # Their link flags alone: their definitions would not match the precompiled header's.
  target_link_libraries(fuzz_${name} PRIVATE fuzzed $<LINK_ONLY:executor> $<LINK_ONLY:payment>)
  set_target_properties(fuzz_${name} PROPERTIES OUTPUT_NAME ${name}
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzzers)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
