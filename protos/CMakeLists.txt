# Messages only: common/rpc finds methods by descriptor, so no gRPC stubs are generated.
set(out ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${out})

function(proto_library owner name)
  set(stem ${owner}/${name}/v1/${name})
  add_custom_command(
    OUTPUT ${out}/${stem}.pb.cc ${out}/${stem}.pb.h
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${out} ${stem}.proto
    DEPENDS ${stem}.proto)
  add_library(${name}_proto STATIC ${out}/${stem}.pb.cc)
  tollbox_compile_as(PRODUCT ${name}_proto)
  target_compile_options(${name}_proto PRIVATE -w)
  target_link_libraries(${name}_proto PUBLIC ${ARGN})
endfunction()

proto_library(grpc health)
proto_library(tollbox batch)
proto_library(tollbox job)
proto_library(tollbox books)
proto_library(tollbox discovery)
foreach(name account executor iam ledger payment)
  proto_library(tollbox ${name} job_proto)
endforeach()
proto_library(tollbox outbox)
proto_library(tollbox tiles)
proto_library(tollbox sandbox job_proto)
proto_library(tollbox session job_proto)
proto_library(tollbox incident session_proto)
proto_library(tollbox history job_proto)
proto_library(tollbox gateway job_proto tiles_proto)
proto_library(tollbox admin history_proto iam_proto incident_proto ledger_proto payment_proto)
