find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)

# What the two programs share.
sluice_library(hosting
  SOURCES engine/nccl_settings.cpp
          process/actor_host.cpp process/actor_process.cpp process/adapted_model.cpp
          process/control_task.cpp process/installation.cpp process/standby.cpp
          process/stop_requests.cpp
  USES sluice_actors)
set_source_files_properties(process/installation.cpp PROPERTIES COMPILE_DEFINITIONS
  "SLUICE_WORKER_PYTHON=\"${SLUICE_WORKER_PYTHON}\"")

sluice_library(cli
  SOURCES commands/agent_command.cpp commands/doctor.cpp commands/eval_command.cpp
          commands/export_command.cpp commands/init_command.cpp commands/inspect.cpp
          commands/launch.cpp commands/live_commands.cpp commands/plan_command.cpp
          commands/report_command.cpp commands/samples_command.cpp commands/serve_command.cpp
          launcher/agent_session.cpp launcher/control_endpoint.cpp launcher/gpus.cpp launcher/host_facts.cpp
          launcher/local_processes.cpp launcher/log_tails.cpp launcher/staged_files.cpp
          launcher/nodes.cpp launcher/prepare.cpp launcher/sizing.cpp launcher/supervise.cpp
          launcher/open_loggers.cpp launcher/plan_report.cpp launcher/scratch_trial.cpp launcher/shutdown.cpp
          launcher/models.cpp launcher/starting_point.cpp launcher/task_inputs.cpp
          process/console.cpp process/light_actors.cpp process/sglang_actor.cpp process/table.cpp
          trials/contact.cpp trials/export.cpp trials/identity.cpp trials/scratch.cpp
          trials/status_json.cpp trials/trial_claim.cpp trials/trial_names.cpp trials/untrained.cpp
  USES sluice_hosting sluice_http sluice_watch)
target_compile_definitions(sluice_cli PUBLIC SLUICE_VERSION="${PROJECT_VERSION}")

add_executable(sluice commands/command_line.cpp commands/main.cpp)
target_include_directories(sluice SYSTEM PRIVATE "${CLI11_INCLUDE_DIR}")
target_link_libraries(sluice PRIVATE sluice_cli)

sluice_library(engine_tensors
  SOURCES engine/engine_gpu.cpp engine/kernel_exercises.cpp engine/self_test.cpp
  USES sluice_actors sluice_generation_tensors sluice_learner_tensors)

add_executable(sluice-engine engine/engine_main.cpp)
target_link_libraries(sluice-engine PRIVATE sluice_hosting sluice_engine_tensors)
add_dependencies(sluice sluice-engine)
