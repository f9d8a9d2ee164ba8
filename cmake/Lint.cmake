# For scripts/lint. clang-tidy spends its time in the libraries' headers, so it reads the sources of
# many targets as one file. A target that is in no group is read as a file of its own.
function(lint_together name)
  add_library(${name} OBJECT)
  foreach(target ${ARGN})
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    list(TRANSFORM sources PREPEND "${folder}/")
    target_sources(${name} PRIVATE ${sources})
    target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}")
    target_include_directories(${name} SYSTEM PRIVATE
      "$<FILTER:$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>,EXCLUDE,^${PROJECT_SOURCE_DIR}$>")
    target_compile_definitions(${name} PRIVATE "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
    target_compile_options(${name} PRIVATE "$<TARGET_PROPERTY:${target},COMPILE_OPTIONS>")
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()
endfunction()

lint_together(lint_plain
  sluice_runtime sluice_network sluice_cluster sluice_http sluice_rollout sluice_trial sluice_gpu
  sluice_fetcher sluice_transfer sluice_model sluice_generation sluice_learner sluice_actors
  sluice_watch sluice_hosting sluice_cli sluice)
target_compile_definitions(lint_plain PRIVATE SLUICE_WORKER_PYTHON="")
lint_together(lint_tensors
  sluice_cpu_tensors sluice_model_tensors sluice_generation_tensors sluice_learner_tensors
  sluice_engine_tensors sluice-engine)
lint_together(lint_tests unit-tests simulate)
lint_together(lint_tensor_tests tensor-tests probe)
