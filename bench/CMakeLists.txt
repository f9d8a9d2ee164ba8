add_executable(lease-client lease_client.cpp)
target_link_libraries(lease-client PRIVATE sluice_cli)
add_dependencies(lease-client sluice)
