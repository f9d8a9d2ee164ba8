#pragma once

#include <utility>
#include <vector>

#include "actors/manager/manager.h"
#include "actors/protocol/names.h"
#include "tests/support/post.h"

namespace sluice {

inline Config gate_config(int groups_per_step, int max_staleness, int servers = 1) {
  Config config;
  config.gate.steps = 1000;
  config.gate.groups_per_step = groups_per_step;
  config.gate.max_staleness = max_staleness;
  config.generation_count = servers;
  config.task.shuffle = false;
  return config;
}

// A manager, with the test in the part of every other actor. The starting version is being served.
struct ManagerBench {
  explicit ManagerBench(const Config& config, std::vector<int> prompt_tokens = std::vector(100, 10),
                        const Begin& begin = {})
      : manager(config, {.model_folder = "",
                         .end_tokens = {},
                         .prompt_tokens = std::move(prompt_tokens),
                         .max_prompt_tokens = 1000,
                         .eval_prompt_tokens = {10, 10}}),
        servers(config.servers()) {
    for (int i = 0; i < servers; ++i) tell(generation_name(i), Serving{});
    tell(kSupervisor, begin);
    serve(begin.weights.version);
  }

  template <class Body>
  void tell(const std::string& from, const Body& body) {
    manager.on({from, 1}, body, now, post);
  }
  std::vector<Grant> ask(int client, int count) {
    for (int i = 0; i < count; ++i) tell(rollout_name(client), AskLeases{1});
    return post.sent<Grant>();
  }
  void serve(PolicyVersion version) {
    for (int i = 0; i < servers; ++i) tell(generation_name(i), Serving{version});
  }
  void store(const Grant& grant) {
    tell(kLearner, GroupStored{grant.lease, {grant.version, grant.version}});
  }
  void publish(PolicyVersion version) { tell(kLearner, Published{{version, {}}, StepSummary{}}); }
  void pass(Duration time) {
    now += time;
    manager.tick(now, post);
  }

  Manager manager;
  int servers;
  Post post;
  Instant now;
};

}  // namespace sluice
