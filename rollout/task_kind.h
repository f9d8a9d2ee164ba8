#pragma once

#include <cstdint>

namespace sluice {

enum class TaskKind : std::uint8_t {
  kText,         // A language model, with the user's data and rewards.
  kBuiltinText,  // A language model, with prompts and rewards that need no Python.
  kControl,      // Small policy and value networks, in an environment such as Gymnasium's.
};

// All that the manager, the supervisor and the launcher need to know of a kind of task.
struct TaskTraits {
  // If true, the task has a model folder and a tokenizer, and its matmuls are worth GPUs and many
  // threads.
  bool trains_language_model;
  bool has_generation_servers;  // If false, each rollout actor runs the policy itself.
  bool has_data_set;  // If false, the units of work are numbered without end, in one epoch.
  bool has_python_worker;
};

constexpr TaskTraits traits_of(TaskKind kind) {
  switch (kind) {
    case TaskKind::kText:
      return {.trains_language_model = true,
              .has_generation_servers = true,
              .has_data_set = true,
              .has_python_worker = true};
    case TaskKind::kBuiltinText:
      return {.trains_language_model = true,
              .has_generation_servers = true,
              .has_data_set = true,
              .has_python_worker = false};
    case TaskKind::kControl:
      break;
  }
  return {.trains_language_model = false,
          .has_generation_servers = false,
          .has_data_set = false,
          .has_python_worker = false};
}

}  // namespace sluice
