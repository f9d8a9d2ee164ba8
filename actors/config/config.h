#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "actors/protocol/routing.h"
#include "generation/scheduler/options.h"
#include "generation/serving_options.h"
#include "learner/loss/objective_options.h"
#include "learner/options.h"
#include "model/spec/options.h"
#include "rollout/control/control_options.h"
#include "rollout/eval_options.h"
#include "rollout/task_options.h"
#include "runtime/actor/deadlines.h"
#include "runtime/cluster/options.h"
#include "runtime/os/files.h"
#include "transfer/transport.h"
#include "trial/log_options.h"
#include "trial/options.h"

namespace sluice {

inline constexpr int kMaxSteps = 1 << 30;
inline constexpr int kMaxInFlight = 1 << 16;
inline constexpr int kMaxActorsOfARole = 4096;

// The settings of the gate, which is the manager's rules for starting groups (the samples of one
// prompt) and forming batches.
struct GateOptions {
  // If `epochs` is given, the launcher derives `steps` from it before any actor starts.
  std::optional<int> steps;
  std::optional<int> epochs;
  std::optional<double> stop_at_reward;
  int groups_per_step = 8;
  int max_staleness = 1;
  std::optional<int> max_concurrent;
  int max_failed_in_a_row = 32;
  int max_filtered_in_a_row = 1000;
  bool reproducible = false;

  void declare(OptionSet& options);
  [[nodiscard]] Step last_step() const;
  [[nodiscard]] int most_in_flight() const;
  [[nodiscard]] bool stops_at(std::optional<double> reward) const {
    return stop_at_reward && reward >= stop_at_reward;
  }
};

// What differs between Sluice's own generation servers and SGLang servers.
struct BackendTraits {
  // A remote backend's generation actor holds no tensors, and passes weights on through the disk.
  bool is_remote;
  bool supports_lora;
};

// All the settings of a trial, as a config file gives them.
struct Config {
  std::string experiment;
  std::string trial;
  int seed = 1;
  ModelOptions model;
  TaskOptions task;
  ControlOptions control;
  SamplingOptions sampling;
  GateOptions gate;
  ObjectiveOptions objective;
  OptimizerOptions optimizer;
  EvalOptions eval;
  CheckpointOptions checkpoint;
  LogOptions log;
  int rollout_count = 1;
  std::optional<int> rollout_max_count;
  ResourceOptions rollout_needs;        // The resources that each rollout actor reserves.
  std::optional<int> generation_count;  // The memory plan resolves `auto`.
  // The URLs of SGLang servers. If there are any, each gets a remote generation actor, and Sluice
  // starts no servers of its own.
  std::vector<std::string> sglang;
  Routing routing = Routing::kLeastTokens;
  ResourceOptions generation_needs;
  Transport transport = Transport::kAuto;
  ServingOptions serving;
  SchedulerOptions scheduler;
  LearnerOptions learner;
  ResourceOptions learner_needs;
  ClusterOptions cluster;
  Deadlines deadlines;
  int max_restarts = 10;

  [[nodiscard]] OptionSet options();  // The returned options refer to this object's fields.
  [[nodiscard]] Objective settled_objective() const {
    return objective.settle(sampling.max_new_tokens);
  }
  [[nodiscard]] BackendTraits backend() const {
    return {.is_remote = !sglang.empty(), .supports_lora = sglang.empty()};
  }
  [[nodiscard]] bool is_supervised() const { return objective.algorithm == Algorithm::kSft; }
  [[nodiscard]] bool has_servers() const {
    return task.traits().has_generation_servers && (!is_supervised() || evaluates());
  }
  // Returns whether batches take the prompts in the order in which they were drawn, and not as
  // their groups finish.
  [[nodiscard]] bool keeps_order() const { return gate.reproducible || is_supervised(); }
  // Returns whether one version samples each whole batch, max_staleness steps before its training.
  [[nodiscard]] bool has_fixed_versions() const { return gate.reproducible && !is_supervised(); }
  [[nodiscard]] int max_new_tokens(bool held_out) const {
    return held_out ? eval.max_new_tokens.value_or(sampling.max_new_tokens)
                    : sampling.max_new_tokens;
  }
  [[nodiscard]] int longest_sample() const {
    return std::max(max_new_tokens(false), max_new_tokens(true));
  }
  [[nodiscard]] Truncation truncation(bool held_out) const {
    const Truncation& usual = sampling.truncation;
    return held_out ? Truncation{eval.top_p.value_or(usual.top_p), eval.top_k.value_or(usual.top_k)}
                    : usual;
  }
  // engines() counts the generation servers that run the model themselves, and servers() adds the
  // remote ones. A control task has neither, because its policy runs in the rollout actors, and SFT
  // has them only to evaluate.
  [[nodiscard]] int engines() const {
    return has_servers() && !backend().is_remote ? generation_count.value_or(1) : 0;
  }
  // Returns how many prompts a group has in a server's cache. Each episode of an agent has its own.
  [[nodiscard]] int prompts_per_group() const { return task.has_agent() ? sampling.group_size : 1; }
  [[nodiscard]] int servers() const { return engines() + static_cast<int>(sglang.size()); }
  // Returns whether the learner starts on a batch only once it is whole. Otherwise it computes each
  // group's gradient as the group arrives.
  [[nodiscard]] bool learns_from_whole_batches() const {
    return task.traits().trains_language_model &&
           (optimizer.updates_per_step() > 1 || learner.is_sharded() || serving.takes_turns());
  }
  // Returns how many checkpoints can be on disk at once, including one that is being written.
  [[nodiscard]] int most_checkpoints() const {
    return checkpoint.keep + (eval.every ? checkpoint.keep_best : 0) + 1;
  }
  [[nodiscard]] bool evaluates() const { return eval.every || !task.eval_data.empty(); }
  [[nodiscard]] bool evaluates_after(Step step, Step last) const {
    return evaluates() && (step == last || step.value % eval.every.value_or(kMaxSteps) == 0);
  }
};

std::string config_schema();  // Returns the JSON Schema of a config file.

// Reads and checks a config, and throws UserError for a mistake. It reads no other file, and leaves
// every `auto` unresolved.
Config load_config(const fs::path& file, const std::vector<std::string>& overrides);

}  // namespace sluice
