find_package(Catch2 REQUIRED)
if(Catch2_VERSION VERSION_LESS 3)
  add_library(catch_main STATIC support/catch_main.cpp)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
  target_compile_options(catch_main PRIVATE -O0)
else()
  add_library(catch_main INTERFACE)
  target_link_libraries(catch_main INTERFACE Catch2::Catch2WithMain)
endif()

add_executable(simulate
  sim/agent_host.cpp sim/disk.cpp sim/hosts.cpp sim/launcher.cpp sim/learner_host.cpp sim/main.cpp
  sim/oracle.cpp sim/parent.cpp sim/scenario.cpp sim/server_host.cpp sim/simulation.cpp
  sim/process_groups.cpp sim/worker_host.cpp sim/world.cpp)
target_link_libraries(simulate PRIVATE sluice_actors)

add_subdirectory(fuzz)
add_subdirectory(strict)

# The other tests spend their time compiling, not running.
add_compile_options(-O0)

file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" unit/*.cpp)
add_executable(unit-tests support/quiet_log.cpp ${unit_tests})
target_link_libraries(unit-tests PRIVATE sluice_cli catch_main)

add_library(faults MODULE support/faults.cpp)
set_target_properties(faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

add_executable(tensor-tests
  tensor/attention_test.cpp tensor/delta_rule_test.cpp tensor/kernels_test.cpp
  tensor/mathematics_test.cpp
  tensor/memory_test.cpp tensor/policy_test.cpp tensor/publisher_test.cpp tensor/ranks_test.cpp
  tensor/self_test_test.cpp tensor/strict_test.cpp support/quiet_log.cpp)
target_link_libraries(tensor-tests PRIVATE
  sluice_engine_tensors catch_main)

add_executable(probe tensor/probe.cpp tensor/step_costs.cpp support/quiet_log.cpp)
target_link_libraries(probe PRIVATE sluice_generation_tensors sluice_learner_tensors)
can_load_strict_device(sluice-engine tensor-tests probe)

# A test builds it against the installed package. This one is for the linter and the other tests.
add_executable(chase "${PROJECT_SOURCE_DIR}/examples/environment/chase.cpp")
target_link_libraries(chase PRIVATE sluice_rollout)
