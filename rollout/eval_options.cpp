#include "rollout/eval_options.h"

#include "rollout/trajectory.h"

namespace sluice {

void EvalOptions::declare(OptionSet& options) {
  options.add(
      "eval.every", every, {1, 1 << 30}, "null",
      "An [evaluation](evaluation.md) runs every this many steps, and also at the start and "
      "the end. TRL calls it `eval_steps`, and verl `test_freq`.");
  options.add("eval.samples", samples, {1, 1024},
              "Each held-out prompt gets this many samples, which is the largest k of pass@k. TRL "
              "calls it `num_generations_eval`.");
  options.add("eval.temperature", temperature, {0, 100}, "auto",
              "Evaluation samples at this temperature, and 0 takes the likeliest token. `auto` is "
              "0 for one sample, and otherwise `sampling.temperature`.");
  options.add("eval.top_p", top_p, {1e-6, 1}, "auto",
              "This takes the place of `sampling.top_p` in an evaluation.");
  options.add("eval.top_k", top_k, {0, kMaxKeptTokens}, "auto",
              "This takes the place of `sampling.top_k` in an evaluation.");
  options.add("eval.max_new_tokens", max_new_tokens, {1, 1 << 20}, "auto",
              "This takes the place of `sampling.max_new_tokens` in an evaluation.");
  options.add("eval.pass_reward", pass_reward, {-1e30, 1e30},
              "A sample passes if its reward is at least this value.");
  options.add("eval.pass_by", pass_by,
              "This names the reward that decides whether a sample passes: a function's name, or "
              "`environment`. With several rewards and no name, there is no pass@k.");
  options.add("eval.episodes", episodes, {1, 1 << 20},
              "Each evaluation of a control task plays this many episodes.");
  options.add("eval.max_steps", max_steps, {1, 1 << 30},
              "An evaluation episode of a control task is cut short after this many steps.");
}

}  // namespace sluice
