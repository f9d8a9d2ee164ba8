#include "generation/scheduler/options.h"

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>

#include "model/spec/working_set.h"
#include "runtime/base/errors.h"
#include "runtime/base/number.h"
#include "runtime/config/schema.h"
#include "runtime/wire/packet.h"

namespace sluice {
namespace {

constexpr int kMaxGroupSize = 1024;
constexpr std::int64_t kMaxGroupTokens = 1 << 22;

Option stop_option(std::vector<std::string>& strings) {
  const auto read = [&strings](const Setting& setting) {
    constexpr std::size_t kMostStrings = 16;
    constexpr std::size_t kLongest = 256;
    strings.clear();
    for (const Setting& item : setting.items(kMostStrings)) {
      strings.push_back(item.text());
      if (strings.back().empty() || strings.back().size() > kLongest)
        throw UserError("a stop string has 1 to {} bytes", kLongest);
    }
  };
  return {.key = "sampling.stop",
          .values = "text, or a list of up to 16 texts",
          .help =
              "A sample, or a turn of an episode, ends with the token that completes one of these "
              "strings.",
          .read = read,
          .write = [&strings] { return Json(strings); },
          .structured = true,
          .schema = schema::one_or_list_of(schema::text())};
}

}  // namespace

bool within_sampling_limits(int samples, int max_new_tokens) {
  return samples > 0 && samples <= kMaxGroupSize && max_new_tokens > 0 &&
         std::int64_t{samples} * max_new_tokens <= kMaxGroupTokens;
}

void SamplingOptions::declare(OptionSet& options) {
  options.add(
      "sampling.group_size", group_size, {1, kMaxGroupSize},
      "This many completions are sampled for each prompt, and at least 2 unless the algorithm "
      "is `distill`. TRL calls it "
      "`num_generations`, and verl `actor_rollout_ref.rollout.n`.");
  Option& length = options.add(
      "sampling.max_new_tokens", max_new_tokens, {1, 1 << 20},
      "A completion has at most this many tokens, which in an episode include the observations. "
      "TRL calls it `max_completion_length`, and verl `data.max_response_length`.");
  length.required = true;
  options.add("sampling.max_turn_tokens", max_turn_tokens, {1, 1 << 20}, "null",
              "The model writes at most this many tokens in one turn of an episode.");
  options.add("sampling.temperature", temperature, {0, 100},
              "The logits are divided by this temperature, which must be at least 0.01.");
  options.add("sampling.ignore_eos", ignore_eos, "If true, sampling continues past an end token.");
  options.add(
      "sampling.top_p", truncation.top_p, {1e-6, 1},
      "A token is drawn from the fewest likeliest tokens that have this much probability, and from "
      "at most 1024. The learner [uses the same tokens](objectives.md#top-p-and-top-k).");
  options.add("sampling.top_k", truncation.top_k, {0, kMaxKeptTokens},
              "A token is drawn from this many likeliest tokens. 0 sets no limit.");
  options.add(stop_option(stop));
}

void SamplingOptions::check() const {
  if (truncation.top_k == 1)
    throw UserError("sampling.top_k cannot be 1: training needs samples that differ");
  const std::int64_t kept_at_most =
      kMaxFrameBytes / std::int64_t{sizeof(Token)} /
      std::max<std::int64_t>(1, std::int64_t{group_size} * max_new_tokens);
  if (truncation.most_kept() > kept_at_most) {
    throw UserError(
        "the tokens that sampling.top_p or sampling.top_k keeps for one group may take over {} "
        "MiB. Set sampling.top_k to {} or less",
        kMaxFrameBytes >> 20, kept_at_most);
  }
  if (temperature < 0.01) {
    throw UserError(
        "sampling.temperature must be 0.01 or more: training needs samples that differ");
  }
  if (!within_sampling_limits(group_size, max_new_tokens)) {
    throw UserError("sampling.group_size times sampling.max_new_tokens is over the limit of {}",
                    kMaxGroupTokens);
  }
}

void SchedulerOptions::declare(OptionSet& options) {
  options.add("generation.cache_tokens", cache_tokens, {1, kMaxCacheTokens}, "auto",
              "Each server's KV cache holds this many tokens. `auto` is what the groups in flight "
              "can use, within the free memory of the server's GPU, or within a quarter of the "
              "host's memory for all servers.");
  options.add("generation.block_size", block_size, {1, 1024},
              "Each block of the KV cache holds this many tokens.");
  options.add("generation.token_budget", token_budget, {1, 1 << 20}, "auto",
              "One step of a server runs at most this many tokens, prefill and decode together, "
              "of at most 2048 sequences. `auto` is 2048, and on a GPU up to 16384 if the cache "
              "loses next to nothing by it. vLLM calls it `max_num_batched_tokens`.");
  options.add("generation.long_prompt_tokens", long_prompt_tokens, {1, 1 << 20}, "auto",
              "A prompt with more tokens than this counts as long, and is prefilled in chunks of "
              "this size, one in each step. `auto` is half of `generation.token_budget`, and at "
              "least 1024. vLLM calls it `long_prefill_token_threshold`.");
  options.add("generation.max_long_prompts", max_long_prompts, {1, 1024},
              "A server prefills at most this many long prompts at once. vLLM calls it "
              "`max_long_partial_prefills`.");
}

int SchedulerOptions::chunk_tokens() const {
  return long_prompt_tokens.value_or(std::max(kLeastAutoTokens, step_tokens()) / 2);
}

int SchedulerOptions::block_count() const {
  INVARIANT(cache_tokens.has_value());
  return *cache_tokens / block_size;
}

// Each sequence of a step ends in a block that no other sequence of the step ends in.
int SchedulerOptions::most_spans() const {
  return std::min({step_tokens(), block_count(), kMaxSpans});
}

int SchedulerOptions::most_padded_spans() const {
  return static_cast<int>(graph_batch(most_spans()));
}

// Both the prompt and the sample may end in a partly filled block.
int SchedulerOptions::table_width(std::int64_t context) const {
  return static_cast<int>(std::min<std::int64_t>((context / block_size) + 2, block_count()));
}

// A step runs one chunk, whose first token sees window - 1 earlier ones. These may start anywhere
// in a block.
int SchedulerOptions::most_window_blocks(int window) const {
  return divide_rounding_up(window - 1 + chunk_tokens(), block_size) + 1;
}

}  // namespace sluice
