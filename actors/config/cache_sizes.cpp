#include "actors/config/cache_sizes.h"

#include <algorithm>

#include "model/spec/activation_memory.h"
#include "runtime/base/number.h"

namespace sluice {
namespace {

constexpr int kLeastStates = 2;  // A prompt and one of its samples each take a state.

}  // namespace

int routing_width(const Config& config, const ModelSpec& model) {
  return config.learner.replay_routing.value_or(true) ? model.experts_per_token() : 0;
}

CacheSizes::CacheSizes(const Config& config, const ModelSpec& model, std::int64_t longest_prompt)
    : config_(config), model_(model) {
  const auto blocks_for = [&](std::int64_t tokens) {
    return static_cast<double>(
        divide_rounding_up<std::int64_t>(tokens, config.scheduler.block_size));
  };
  const double samples = config.sampling.group_size;
  const double prompt = blocks_for(longest_prompt);
  const double sample = blocks_for(config.sampling.max_new_tokens);
  const double group = prompt + (samples * sample);
  if (model.delta_net() != nullptr) state_share_ = (1 + samples) / group;
  if (const auto window = model.window()) {
    const double most = blocks_for(*window) + 1;
    window_share_ = (std::min(prompt, most) + (samples * std::min(sample, most))) / group;
    spare_window_blocks_ = 2 * config.scheduler.most_window_blocks(static_cast<int>(*window));
  }
}

SchedulerOptions CacheSizes::scheduling(int cache_tokens) const {
  SchedulerOptions options = config_.scheduler;
  options.cache_tokens = cache_tokens;
  const int blocks = options.block_count();
  options.model.routing_width = routing_width(config_, model_);
  if (const auto window = model_.window()) {
    options.model.window = static_cast<int>(*window);
    options.model.window_blocks =
        std::min(blocks, static_cast<int>(window_share_ * blocks) + spare_window_blocks_);
  }
  if (state_share_ > 0)
    options.model.states = static_cast<int>(state_share_ * blocks) + kLeastStates;
  return options;
}

double CacheSizes::bytes_of_block(CacheKind kind) const {
  const double value = config_.model.dtype == Precision::kBfloat16 ? 2 : 4;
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

double CacheSizes::bytes_per_token() const {
  return (bytes_of_block(CacheKind::kFull) + (window_share_ * bytes_of_block(CacheKind::kWindow)) +
          (state_share_ * bytes_of_block(CacheKind::kState))) /
         config_.scheduler.block_size;
}

// If every token has a slot in the window layers anyway, there is no room for spare blocks.
double CacheSizes::fixed_bytes() const {
  return ((window_share_ < 1 ? spare_window_blocks_ : 0) * bytes_of_block(CacheKind::kWindow)) +
         (kLeastStates * bytes_of_block(CacheKind::kState));
}

}  // namespace sluice
