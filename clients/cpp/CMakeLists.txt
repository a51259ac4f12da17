cmake_minimum_required(VERSION 3.16)
project(tap_client CXX)

find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(TAP_PROTO_DIR ${CMAKE_CURRENT_SOURCE_DIR}/../../proto CACHE PATH "The folder that holds tap_services/v1")
set(contract ${TAP_PROTO_DIR}/tap_services/v1)
set(protos ${contract}/types.proto ${contract}/ue.proto ${contract}/bs.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/tap_services/v1)
set(stubs ${generated}/types.pb.cc ${generated}/ue.pb.cc ${generated}/ue.grpc.pb.cc ${generated}/bs.pb.cc
          ${generated}/bs.grpc.pb.cc)
add_custom_command(
  OUTPUT ${stubs}
  COMMAND protobuf::protoc -I ${TAP_PROTO_DIR} --cpp_out=. --grpc_out=. --plugin=protoc-gen-grpc=${GRPC_PLUGIN}
          ${protos}
  DEPENDS ${protos}
  VERBATIM)

add_library(tap_client tap_client.cc ${stubs})
# gRPC's templates take most of the time, so what uses them is compiled as one file. The messages' names would clash.
set_target_properties(tap_client PROPERTIES UNITY_BUILD ON)
set_source_files_properties(${generated}/types.pb.cc ${generated}/ue.pb.cc ${generated}/bs.pb.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_features(tap_client PUBLIC cxx_std_17)
target_include_directories(tap_client PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tap_client PUBLIC PkgConfig::GRPC protobuf::libprotobuf)

add_executable(tap_example example.cc)
target_link_libraries(tap_example PRIVATE tap_client)
