# The target sluice_dependencies. The installed package reads this file too.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ZeroMQ REQUIRED IMPORTED_TARGET libzmq>=4.3)
pkg_check_modules(Yaml REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(XxHash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(Hiredis REQUIRED IMPORTED_TARGET hiredis)
find_package(spdlog REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# These are headers alone, and their CMake packages have other names on other systems.
find_path(CPPZMQ_INCLUDE_DIR zmq.hpp REQUIRED)
find_path(MSGPACK_INCLUDE_DIR msgpack.hpp REQUIRED)

add_library(sluice_dependencies INTERFACE IMPORTED)
target_compile_features(sluice_dependencies INTERFACE cxx_std_20)
target_include_directories(sluice_dependencies SYSTEM INTERFACE
  ${CPPZMQ_INCLUDE_DIR} ${MSGPACK_INCLUDE_DIR})
target_compile_definitions(sluice_dependencies INTERFACE MSGPACK_NO_BOOST)
target_link_libraries(sluice_dependencies INTERFACE
  Threads::Threads PkgConfig::ZeroMQ PkgConfig::Yaml PkgConfig::XxHash PkgConfig::Hiredis
  spdlog::spdlog fmt::fmt nlohmann_json::nlohmann_json)
