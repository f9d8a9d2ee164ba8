#include "actors/plan/server_memory.h"

#include "model/spec/decode_split.h"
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
                          in_blocks(config_.longest_sample()));
}

// An environment may make a prompt longer than was planned for, and then a larger cache helps.
int ServerMemory::most_cache_tokens() const {
  const std::int64_t limit = model_.context - config_.longest_sample();
  const std::int64_t prompt =
      config_.task.environment.empty()
          ? workload_.longest_prompt
          : std::min<std::int64_t>(limit, config_.task.max_prompt_tokens.value_or(INT32_MAX));
  const std::int64_t group = (config_.prompts_per_group() * in_blocks(prompt)) +
                             (config_.sampling.group_size * in_blocks(config_.longest_sample()));
  return static_cast<int>(
      std::min<std::int64_t>(config_.gate.most_in_flight() * group, kMaxCacheTokens));
}

double ServerMemory::step(int cache_tokens) const {
  const SchedulerOptions scheduling = cache_.scheduling(cache_tokens);
  const double samples = std::max(config_.sampling.group_size, config_.eval.samples);
  const double sequences = config_.gate.most_in_flight() * samples;
  // In one step, a group runs either its prompt or its samples.
  const double of_a_group = std::max(1.0 * config_.prompts_per_group() * workload_.longest_prompt,
                                     samples * config_.longest_sample());
  const auto tokens = std::min<double>({1.0 * scheduling.step_tokens(), 1.0 * cache_tokens,
                                        config_.gate.most_in_flight() * of_a_group});
  const double spans = std::min<double>(scheduling.most_spans(), sequences);
  // A held-out example of SFT asks for a log-prob at every token.
  const double draws =
      std::max(config_.is_supervised() ? tokens : 0, std::min(sequences, spans * samples));
  double any_step = temporaries(scheduling, tokens, spans, draws, BatchKind::kStep);

  // The graphs keep the temporaries of their largest batch for themselves. That batch first runs
  // without a graph.
  double graphs = 0;
  if (pass_.on_gpu && ranks_ == 1 &&
      graph_takes(model_, pass_.value() == 2, config_.model.lora_rank,
                  config_.model.disable_kernels)) {
    const double batch = graph_batch(std::min<std::int64_t>(spans, kMaxGraphBatch));
    graphs = temporaries(scheduling, batch, batch, batch, BatchKind::kDecodeStep);
    any_step = std::max(any_step, graphs);
  }
  // Each tensor-parallel rank gets a whole unit of new weights before it cuts out its share.
  const double receiving = ranks_ > 1 ? largest_of(workload_.units({})) * pass_.value() : 0;
  return standing_inputs(scheduling) + graphs + std::max(any_step, receiving);
}

// Returns the block tables' widths: one for each kind of attention that the model has on a GPU.
std::vector<int> ServerMemory::table_widths(const SchedulerOptions& scheduling) const {
  std::vector<int> widths;
  if (!pass_.on_gpu) return widths;
  if (count_layers(model_, CacheKind::kFull) > 0)
    widths.push_back(scheduling.table_width(model_.context));
  if (const auto window = model_.window()) widths.push_back(scheduling.window_table_width(*window));
  return widths;
}

// Returns what a GPU holds from step to step besides the weights and the cache.
double ServerMemory::standing_inputs(const SchedulerOptions& scheduling) const {
  if (!pass_.on_gpu) return 0;
  constexpr double kBytesPerGraphRow = 96;  // An allowance for its token, slot and draw.
  const std::int64_t tables = scheduling.most_padded_spans();
  double bytes =
      cache_.padding_bytes() +
      (kMaxGraphBatch * (kBytesPerGraphRow + (scheduling.model.routing_width * sizeof(ExpertId))));
  for (const int width : table_widths(scheduling)) {
    const DecodeSplit split(model_.attention(), width, scheduling.block_size);
    const std::int64_t tasks = split.most_tasks(std::min(tables, kMaxGraphBatch)) +
                               (tables > kMaxGraphBatch ? split.most_tasks(tables) : 0);
    bytes += static_cast<double>((tables * width * sizeof(SlotRange)) +
                                 (tasks * sizeof(gpu::DecodeTask)));
  }
  return bytes;
}

double ServerMemory::temporaries(const SchedulerOptions& scheduling, double tokens, double spans,
                                 double draws, BatchKind kind) const {
  // The decode kernel copies no context.
  const double context = kind == BatchKind::kDecodeStep ? 1 : workload_.longest_sequence(config_);
  const PassMemory::Layers layers = pass_.layers_for(
      {tokens, draws, spans, context, spans * context, 0, spans, std::min(tokens, context), kind});
  double partials = 0;
  const AttentionSpec& attention = model_.attention();
  for (const int width : table_widths(scheduling)) {
    const DecodeSplit split(attention, width, scheduling.block_size);
    partials = std::max<double>(partials, split.most_partials(static_cast<std::int64_t>(spans)));
  }
  partials *= 4.0 * attention.heads * (attention.head_dim + 1);
  const double layer = std::ranges::max(layers, {}, &Footprint::forward).forward + partials +
                       (tokens * pass_.hidden());

  // These figures are fitted to the sampler's measured peak (tests/tensor/memory_test.cpp).
  const bool is_plain = config_.model.disable_kernels.contains(Kernel::kSampling);
  constexpr double kBytesOfAKeptToken = 64;
  const double kept =
      std::max(config_.truncation(false).most_kept(), config_.truncation(true).most_kept());
  const double sampling = (draws * kept * kBytesOfAKeptToken) +
                          (pass_.logits(draws) * (is_plain ? 4.25 : 4.07)) +
                          (draws * ((is_plain ? 7000 : 64) + (2 * pass_.hidden())));
  // Tensor-parallel ranks sum a sublayer's result in float32.
  const double summing = ranks_ > 1 ? tokens * ((4 * pass_.hidden()) + (4.0 * model_.hidden)) : 0;
  return pass_.indices(layers) + std::max({layer, sampling, summing}) + pass_.plain_twins();
}

}  // namespace sluice
