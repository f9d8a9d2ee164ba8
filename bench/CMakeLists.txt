add_executable(lease-client support/lease_client.cpp)
target_link_libraries(lease-client PRIVATE sluice_cli)
add_dependencies(lease-client sluice)
