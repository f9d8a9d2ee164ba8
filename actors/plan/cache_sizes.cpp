#include "actors/plan/cache_sizes.h"

#include <algorithm>

#include "model/spec/activation_memory.h"
#include "runtime/base/number.h"

namespace sluice {
namespace {

constexpr int kLeastStates = 2;  // A prompt and one of its samples each take a state.

}  // namespace

int routing_width(const Config& config, const ModelSpec& model) {
  return config.learner.replay_routing.value_or(!config.is_supervised()) ? model.experts_per_token()
                                                                         : 0;
}

CacheSizes::CacheSizes(const Config& config, const ModelSpec& model, std::int64_t longest_prompt)
    : config_(config),
      model_(model),
      prompt_blocks_(divide_rounding_up<std::int64_t>(longest_prompt, config.scheduler.block_size)),
      sample_blocks_(divide_rounding_up(config.longest_sample(), config.scheduler.block_size)) {}

// The pool is at least what groups of the greatest length use. Shorter samples use more of it for
// each full block, and nobody knows how long the samples will be. A pool of as many bytes as the
// full blocks wastes at most half of the memory at any length.
int CacheSizes::pool_size(CacheKind kind, double per_group, int blocks) const {
  const double for_long_samples = per_group * blocks /
                                  ((config_.prompts_per_group() * prompt_blocks_) +
                                   (config_.sampling.group_size * sample_blocks_));
  const double of_equal_bytes = blocks * bytes_of_block(CacheKind::kFull) / bytes_of_block(kind);
  const double in_flight = per_group * config_.gate.most_in_flight();
  return static_cast<int>(std::max(for_long_samples, std::min(of_equal_bytes, in_flight)));
}

SchedulerOptions CacheSizes::scheduling(int cache_tokens) const {
  SchedulerOptions options = config_.scheduler;
  options.cache_tokens = cache_tokens;
  const int blocks = options.block_count();
  const double samples = config_.sampling.group_size;
  const double prompts = config_.prompts_per_group();
  options.model.routing_width = routing_width(config_, model_);
  if (const auto span = model_.window()) {
    const auto window = static_cast<int>(*span);
    const double most = divide_rounding_up(window, options.block_size) + 1;
    const double per_group =
        (prompts * std::min(prompt_blocks_, most)) + (samples * std::min(sample_blocks_, most));
    // The spare blocks hold the chunks of one prompt and one sample while they are prefilled.
    const int spare = 2 * options.most_window_blocks(window);
    options.model.window = window;
    options.model.window_blocks =
        std::min(blocks, pool_size(CacheKind::kWindow, per_group, blocks) + spare);
  }
  if (model_.delta_net() != nullptr)
    options.model.states = pool_size(CacheKind::kState, prompts + samples, blocks) + kLeastStates;
  return options;
}

double CacheSizes::bytes_of_block(CacheKind kind) const {
  const double value = config_.model.value_bytes();
  const int layers = count_layers(model_, kind);
  if (kind == CacheKind::kState)
    return layers > 0 ? layers * state_bytes(*model_.delta_net(), value) : 0;
  const AttentionSpec& attention = model_.attention();
  return value * layers * config_.scheduler.block_size * 2 * attention.kv_heads *
         attention.head_dim;
}

double CacheSizes::bytes(int cache_tokens) const {
  const SchedulerOptions options = scheduling(cache_tokens);
  return (options.block_count() * bytes_of_block(CacheKind::kFull)) +
         (options.model.window_blocks * bytes_of_block(CacheKind::kWindow)) +
         (options.model.states * bytes_of_block(CacheKind::kState));
}

double CacheSizes::padding_bytes() const {
  const double blocks = bytes_of_block(CacheKind::kFull) + bytes_of_block(CacheKind::kWindow);
  return (blocks / config_.scheduler.block_size) + bytes_of_block(CacheKind::kState);
}

int CacheSizes::tokens_within(double room) const {
  int tokens = 0;
  for (int step = kMaxCacheTokens; step > 0; step /= 2) {
    if (tokens + step <= kMaxCacheTokens && bytes(tokens + step) <= room) tokens += step;
  }
  return tokens / config_.scheduler.block_size * config_.scheduler.block_size;
}

}  // namespace sluice
