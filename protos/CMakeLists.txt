# Messages only: common/rpc finds methods by descriptor, so no gRPC stubs are generated.
set(out ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${out})

foreach(name job admin executor gateway iam ledger payment)
  set(stem tollbox/${name}/v1/${name})
  add_custom_command(
    OUTPUT ${out}/${stem}.pb.cc ${out}/${stem}.pb.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${out} ${stem}.proto
    DEPENDS ${stem}.proto tollbox/job/v1/job.proto)
  add_library(${name}_proto STATIC ${out}/${stem}.pb.cc)
  tollbox_compile_as(PRODUCT ${name}_proto)
  target_compile_options(${name}_proto PRIVATE -w)
  if(NOT name STREQUAL "job")
    target_link_libraries(${name}_proto PUBLIC job_proto)
  endif()
endforeach()
