#include "actors/plan/server_memory.h"

#include "model/spec/tensor_parallel.h"
#include "runtime/base/number.h"

namespace sluice {

ServerMemory::ServerMemory(const Config& config, const Workload& workload, bool on_gpu)
    : config_(config),
      workload_(workload),
      ranks_(config.serving.ranks()),
      model_(split_model(workload.model, ranks_)),
      pass_{model_, config.model, on_gpu},
      cache_(config, model_, workload.longest_prompt) {}

double ServerMemory::frozen() const {
  return config_.model.lora_rank ? workload_.parameters({}, ranks_) * pass_.value() : 0;
}

double ServerMemory::weights() const {
  if (config_.serving.takes_turns()) return 0;
  const double copy = workload_.parameters(config_.model.lora_config(), ranks_) * pass_.value();
  return frozen() + ((config_.serving.updates_in_place() ? 1 : 2) * copy);
}

std::int64_t ServerMemory::in_blocks(std::int64_t tokens) const {
  return round_up<std::int64_t>(tokens, config_.scheduler.block_size);
}

// The prompt and the sample may each end in a partly filled block.
int ServerMemory::least_cache_tokens() const {
  return static_cast<int>(in_blocks(workload_.longest_prompt) +
                          in_blocks(config_.sampling.max_new_tokens));
}

// An environment may make a prompt longer than was planned for, and then a larger cache helps.
int ServerMemory::most_cache_tokens() const {
  const std::int64_t limit = model_.context - config_.sampling.max_new_tokens;
  const std::int64_t prompt =
      config_.task.environment.empty()
          ? workload_.longest_prompt
          : std::min<std::int64_t>(limit, config_.task.max_prompt_tokens.value_or(INT32_MAX));
  const std::int64_t group = in_blocks(prompt) + (config_.sampling.group_size *
                                                  in_blocks(config_.sampling.max_new_tokens));
  return static_cast<int>(
      std::min<std::int64_t>(config_.gate.most_in_flight() * group, kMaxCacheTokens));
}

double ServerMemory::step(int cache_tokens) const {
  // These two figures are fitted to the sampler's measured peak (tests/tensor/memory_test.cpp).
  constexpr double kSamplerBytesPerLogit = 4.25;
  constexpr double kSamplerBytesPerDraw = 7000;
  const SchedulerOptions scheduling = cache_.scheduling(cache_tokens);
  double table_width =
      count_layers(model_, CacheKind::kFull) > 0 ? scheduling.table_width(model_.context) : 0;
  if (const auto window = model_.window()) table_width += scheduling.window_table_width(*window);
  const double tables = pass_.on_gpu ? 8.0 * scheduling.most_spans() * table_width : 0;

  const double sequence = workload_.longest_sequence(config_);
  const double samples = std::max(config_.sampling.group_size, config_.eval.samples);
  const double sequences = config_.gate.most_in_flight() * samples;
  // In one step, a group runs either its prompt or its samples.
  const double of_a_group =
      std::max<double>(workload_.longest_prompt, samples * config_.sampling.max_new_tokens);
  const auto tokens = std::min<double>({1.0 * scheduling.token_budget, 1.0 * cache_tokens,
                                        config_.gate.most_in_flight() * of_a_group});
  const double spans = std::min<double>(scheduling.most_spans(), sequences);
  const double draws = std::min(sequences, spans * samples);
  const PassMemory::Layers layers = pass_.layers_for(
      {tokens, draws, spans, sequence, spans * sequence, 0, spans, std::min(tokens, sequence)});

  const double layer =
      std::ranges::max(layers, {}, &Footprint::forward).forward + (tokens * pass_.hidden());
  const double sampling = (pass_.logits(draws) * kSamplerBytesPerLogit) +
                          (draws * (kSamplerBytesPerDraw + (2 * pass_.hidden())));
  // Tensor-parallel ranks sum a sublayer's result in float32, and each gets a whole unit of new
  // weights before it cuts out its share.
  const double summing = ranks_ > 1 ? tokens * ((4 * pass_.hidden()) + (4.0 * model_.hidden)) : 0;
  const double receiving = ranks_ > 1 ? largest_of(workload_.units({})) * pass_.value() : 0;
  return tables + pass_.indices(layers) + std::max({layer, sampling, summing, receiving}) +
         pass_.plain_twins();
}

}  // namespace sluice
