sluice_library(cli
  SOURCES actor_host.cpp actor_process.cpp adapted_model.cpp agent_command.cpp agent_visit.cpp
          console.cpp contact.cpp control_task.cpp door.cpp eval_command.cpp export.cpp
          gpus.cpp host_facts.cpp identity.cpp
          inspect.cpp launch.cpp light_actors.cpp live_commands.cpp local_processes.cpp
          log_tails.cpp luggage.cpp nodes.cpp prepare.cpp python_worker.cpp scratch.cpp
          stop_requests.cpp supervise.cpp trial_claim.cpp trial_names.cpp trial_report.cpp wind_up.cpp
  USES sluice_actors)
set_source_files_properties(python_worker.cpp PROPERTIES COMPILE_DEFINITIONS
  "SLUICE_WORKER_PYTHON=\"${SLUICE_WORKER_PYTHON}\";SLUICE_PYTHON_FOLDER=\"${PROJECT_SOURCE_DIR}/python\"")
target_compile_definitions(sluice_cli PUBLIC SLUICE_VERSION="${PROJECT_VERSION}")

add_executable(sluice main.cpp)
target_link_libraries(sluice PRIVATE sluice_cli)

add_executable(sluice-engine engine_main.cpp)
target_link_libraries(sluice-engine PRIVATE
  sluice_cli sluice_generation_tensors sluice_learner_tensors)
add_dependencies(sluice sluice-engine)
