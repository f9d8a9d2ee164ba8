// Settles the dtype, and derives the prompt limit, the number of steps and the least KV cache from
// the lengths of the prompts.

#include "cli/launcher/sizing.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "actors/plan/cache_sizes.h"
#include "generation/scheduler/request.h"
#include "model/spec/precision.h"
#include "runtime/base/errors.h"
#include "runtime/wire/packet.h"

namespace sluice {
namespace {

// Returns the key that says how much of the context a sample takes, or nothing if none is sampled.
const char* sample_limit_key(const Config& config, bool held_out) {
  if (config.is_supervised() && !(held_out && config.task.scores_held_out_data())) return nullptr;
  return held_out && config.eval.max_new_tokens ? "eval.max_new_tokens" : "sampling.max_new_tokens";
}

int room_for_prompt(const Config& config, const ModelSpec& model, std::int64_t context,
                    bool held_out) {
  const char* key = sample_limit_key(config, held_out);
  const int room =
      static_cast<int>(context) - (key != nullptr ? config.max_new_tokens(held_out) : 0);
  if (room > 0) return room;
  throw UserError(
      "{} leaves no room for a prompt in the model's context of {}{}", key, context,
      model.has_long_rope ? ", which with LongRoPE is original_max_position_embeddings" : "");
}

void check_lengths(const Config& config, const Inputs& inputs, bool held_out) {
  const DataSources& source = held_out ? config.task.eval_data : config.task.data;
  const std::vector<int>& lengths = held_out ? inputs.eval_prompt_tokens : inputs.prompt_tokens;
  const int limit = inputs.prompt_limit(held_out);
  constexpr std::size_t kRowsNamed = 5;
  std::vector<std::string> named;
  std::size_t count = 0;
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    if (lengths[row] <= limit || ++count > kRowsNamed) continue;
    named.push_back(fmt::format("row {} has {}", row, lengths[row]));
  }
  const bool all = count == lengths.size();
  if (count == 0 || (config.task.long_prompts == LongPrompts::kSkip && !all)) return;
  std::string context = "the model's context";
  if (const char* key = sample_limit_key(config, held_out)) context += fmt::format(" less {}", key);
  throw UserError("{}: {} of {} {} are over {} tokens ({}): {}{}. Rows count from 0. {}",
                  describe(source), count, lengths.size(),
                  config.is_supervised() ? "examples" : "prompts", limit,
                  limit == config.task.max_prompt_tokens ? "task.max_prompt_tokens" : context,
                  fmt::join(named, ", "), count > kRowsNamed ? ", ..." : "",
                  all ? "None is left" : "Set task.long_prompts=skip to leave them out");
}

// Returns the length of the longest prompt that is not skipped, whether for training or held out.
int longest_usable_prompt(const Inputs& inputs) {
  int longest = std::ranges::max(usable_prompts(inputs));
  for (const int tokens : inputs.eval_prompt_tokens) {
    if (tokens <= inputs.prompt_limit(/*held_out=*/true)) longest = std::max(longest, tokens);
  }
  return longest;
}

// An agent's prompts are not known in advance, so memory is planned for the limit, and longer
// prompts are refused.
void limit_agents_prompts(const Config& config, int room, Inputs& inputs) {
  constexpr int kDefaultLimit = 8192;
  inputs.max_prompt_tokens = std::min(room, config.task.max_prompt_tokens.value_or(kDefaultLimit));
  inputs.longest_prompt = inputs.max_prompt_tokens;
}

}  // namespace

void settle_precision(Config& config, const Placement& placement) {
  if (config.model.dtype != Precision::kAuto) return;
  config.model.dtype = placement.all_on_gpus ? Precision::kBfloat16 : fastest_precision_on_cpu();
}

void limit_prompts(const Config& config, const ModelSpec& model, const Workload* teacher,
                   Inputs& inputs) {
  const std::int64_t context =
      std::min(model.context, teacher != nullptr ? teacher->model.context : model.context);
  const int room = room_for_prompt(config, model, context, /*held_out=*/false);
  const int held_out_room = room_for_prompt(config, model, context, /*held_out=*/true);
  if (config.task.has_agent())
    return limit_agents_prompts(config, std::min(room, held_out_room), inputs);
  const int limit = config.task.max_prompt_tokens.value_or(INT32_MAX);
  inputs.max_prompt_tokens = std::min(room, limit);
  inputs.max_held_out_tokens = std::min(held_out_room, limit);
  for (const bool held_out : {false, true}) check_lengths(config, inputs, held_out);
  inputs.longest_prompt = longest_usable_prompt(inputs);
  if (config.task.environment.empty()) return;
  // What an environment adds to a prompt is not known before its reset. Planning for the whole of a
  // long context would rule out most GPUs.
  constexpr int kUsualObservation = 4096;
  inputs.longest_prompt = std::min(
      room, config.task.max_prompt_tokens.value_or(inputs.longest_prompt + kUsualObservation));
}

// Routing is replayed by default, so a trial that cannot replay it must say that it does not want
// to.
void check_routing_replay(const Config& config, const ModelSpec& model, const Inputs& inputs) {
  if (model.moe() == nullptr && config.learner.replay_routing.value_or(false))
    throw UserError("train.replay_routing is for a mixture of experts, and this model is dense");
  if (routing_width(config, model) == 0) return;
  if (config.backend().is_remote) {
    throw UserError(
        "generation.sglang: Sluice does not get the experts' routing from SGLang, so the learner "
        "cannot replay it. Set train.replay_routing=false to train without it");
  }
  const int prompt =
      config.task.environment.empty() ? inputs.longest_prompt : inputs.max_prompt_tokens;
  const std::int64_t bytes =
      tokens_promised(prompt, std::max(config.sampling.group_size, config.eval.samples),
                      config.longest_sample()) *
      routing_width(config, model) * std::int64_t{sizeof(ExpertId)};
  if (bytes <= kMaxFrameBytes) return;
  throw UserError(
      "the experts' routing of one group may take {} MiB, over the limit of {}. Lower "
      "sampling.group_size or sampling.max_new_tokens, or set train.replay_routing=false",
      bytes >> 20, kMaxFrameBytes >> 20);
}

void epochs_to_steps(GateOptions& gate, const Inputs& inputs) {
  if (!gate.epochs) return;
  const std::int64_t groups = std::ranges::distance(usable_prompts(inputs)) * *gate.epochs;
  const auto steps = divide_rounding_up<std::int64_t>(groups, gate.groups_per_step);
  if (steps > kMaxSteps) throw UserError("train.epochs makes over {} steps", kMaxSteps);
  gate.steps = static_cast<int>(steps);
  gate.epochs.reset();
}

void take_cache(const Config& config, int tokens, Inputs& inputs) {
  const SchedulerOptions& scheduler = config.scheduler;
  const auto in_blocks = [&](std::int64_t length) {
    return round_up<std::int64_t>(length, scheduler.block_size);
  };
  const std::int64_t prompt =
      in_blocks(config.task.has_agent() ? inputs.max_prompt_tokens : longest_usable_prompt(inputs));
  const std::int64_t sample = in_blocks(config.longest_sample());
  inputs.cache_tokens = tokens;
  inputs.least_cache_tokens = static_cast<int>(prompt + sample);
  if (tokens >= prompt + sample) return;
  throw UserError(
      "generation.cache_tokens is {}, but the longest prompt and one completion need {}. Raise it, "
      "or lower sampling.max_new_tokens{}",
      tokens, prompt + sample, config.task.has_agent() ? " or task.max_prompt_tokens" : "");
}

}  // namespace sluice
