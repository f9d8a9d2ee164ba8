#include "rollout/eval_options.h"

namespace sluice {

void EvalOptions::declare(OptionSet& options) {
  options
      .add("eval.every", every, {1, 1 << 30}, "null",
           "Steps between [evaluations](evaluation.md). The start and the end are evaluated too.")
      .known_as = {"eval_steps", "test_freq", "evaluation_interval"};
  options
      .add("eval.samples", samples, {1, 1024}, "For each held-out prompt: the largest k of pass@k.")
      .known_as = {"num_generations_eval"};
  options.add(
      "eval.temperature", temperature, {0, 100}, "auto",
      "0 takes the likeliest token. `auto`: 0 for one sample, else `sampling.temperature`.");
  options.add("eval.pass_reward", pass_reward, {-1e30, 1e30},
              "A sample passes with this reward or more.");
  options.add("eval.pass_by", pass_by,
              "Which of several rewards decides whether a sample passes: a function's name, or "
              "`environment`. With several and no name, there is no pass@k.");
  options.add("eval.episodes", episodes, {1, 1 << 20}, "Of a control task, in each evaluation.");
  options.add("eval.max_steps", max_steps, {1, 1 << 30},
              "Such an episode is cut short after this many.");
}

}  // namespace sluice
