find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)

# What the two programs share.
sluice_library(hosting
  SOURCES actor_host.cpp actor_process.cpp adapted_model.cpp control_task.cpp installation.cpp
          nccl_settings.cpp standby.cpp stop_requests.cpp
  USES sluice_actors)
set_source_files_properties(installation.cpp PROPERTIES COMPILE_DEFINITIONS
  "SLUICE_WORKER_PYTHON=\"${SLUICE_WORKER_PYTHON}\"")

sluice_library(cli
  SOURCES agent_command.cpp agent_visit.cpp console.cpp contact.cpp doctor.cpp door.cpp
          eval_command.cpp export.cpp gpus.cpp host_facts.cpp identity.cpp init_command.cpp
          inspect.cpp launch.cpp light_actors.cpp live_commands.cpp local_processes.cpp
          log_tails.cpp luggage.cpp nodes.cpp prepare.cpp report_command.cpp scratch.cpp
          sglang_actor.cpp sizing.cpp supervise.cpp trial_claim.cpp trial_names.cpp
          status_json.cpp watching.cpp wind_up.cpp
  USES sluice_hosting sluice_http sluice_watch)
target_compile_definitions(sluice_cli PUBLIC SLUICE_VERSION="${PROJECT_VERSION}")

add_executable(sluice command_line.cpp main.cpp)
target_include_directories(sluice SYSTEM PRIVATE "${CLI11_INCLUDE_DIR}")
target_link_libraries(sluice PRIVATE sluice_cli)

sluice_library(engine_tensors
  SOURCES engine_gpu.cpp self_test.cpp
  USES sluice_actors sluice_generation_tensors sluice_learner_tensors)

add_executable(sluice-engine engine_main.cpp)
target_link_libraries(sluice-engine PRIVATE sluice_hosting sluice_engine_tensors)
add_dependencies(sluice sluice-engine)
