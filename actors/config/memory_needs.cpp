#include "actors/config/memory_needs.h"

#include <algorithm>

#include "learner/parallel/shards.h"
#include "model/spec/layout.h"
#include "model/spec/working_set.h"

namespace sluice {

double MemoryNeeds::parameters() const { return Layout(model_, config_.model.lora_config()).size; }

double MemoryNeeds::frozen() const {
  return config_.model.lora_rank ? Layout(model_).size * value() : 0;
}

double MemoryNeeds::longest_sequence() const { return prompt_ + config_.sampling.max_new_tokens; }

double MemoryNeeds::logits(double rows, bool on_gpu) const {
  return std::min<double>(rows, logit_chunk(model_, on_gpu)) * model_.vocabulary;
}

// A plain twin (the reference implementation that replaces a disabled kernel) holds up to ten
// temporary tensors in float32.
double MemoryNeeds::plain_twins() const {
  const auto is_for_rows = [](Kernel kernel) { return kernel <= Kernel::kAdamW; };
  return std::ranges::any_of(config_.model.disable_kernels, is_for_rows) ? 40 * kMaxTwinValues : 0;
}

// In float32 the weights serve as the master weights. With LoRA the frozen model serves as the
// reference model.
double MemoryNeeds::learner_state() const {
  const Layout layout(model_, config_.model.lora_config());
  const double shard = shard_of(layout, 0, config_.learner.count).size();
  const double optimizer = shard * (value() == 4 ? 8 : 12);
  const double reference =
      config_.objective.kl_coef > 0 && !config_.model.lora_rank ? weights() : 0;
  // A resume holds the checkpoint's weights beside the reference before it creates the optimizer.
  return frozen() + weights() + reference + (4 * parameters()) + std::max(optimizer, reference);
}

// An update that comes during a broadcast takes one more buffer than usual.
double MemoryNeeds::publishing(Transport transport) const {
  return (learner_buffers(transport) + (is_broadcast(transport) ? 1 : 0)) * weights();
}

MemoryNeeds::Layers MemoryNeeds::layers_for(const BatchShape& batch, bool on_gpu) const {
  Layers layers;
  for (int layer = 0; layer < model_.layer_count(); ++layer)
    layers.push_back(layer_footprint(model_, layer, batch, config_.model, on_gpu));
  return layers;
}

// A pass has one set of indices for each kind of layer.
double MemoryNeeds::indices(const Layers& layers) const {
  double bytes = 0;
  for (int layer = 0; layer < model_.layer_count(); ++layer)
    bytes += cache_index(model_, layer) == 0 ? layers[layer].indices : 0;
  return bytes;
}

// Returns the bytes that a ForwardBackward keeps from its forward pass until its backward pass.
double MemoryNeeds::kept_by_pass(const BatchShape& batch, bool recompute, bool on_gpu) const {
  const Layers layers = layers_for(batch, on_gpu);
  double cached = 0;
  double kept = 0;
  for (const Footprint& layer : layers) {
    cached += layer.cached;
    kept += recompute ? (batch.tokens * hidden()) + layer.cached : layer.kept;
  }
  const double any_pass = indices(layers) + (batch.outputs * hidden());
  return any_pass + kept + (config_.objective.kl_coef > 0 ? any_pass + cached : 0);
}

// Returns the peak of a ForwardBackward's temporary memory, which occurs in a layer's forward pass
// without gradients, in the LM head, or in one layer's backward pass.
double MemoryNeeds::workspace_bytes(const BatchShape& batch, bool recompute, bool on_gpu) const {
  constexpr double kScalarsOfALoss = 160;  // The loss takes this many bytes for each sampled token.
  const double outputs = batch.outputs * ((3 * hidden()) + kScalarsOfALoss);
  const double per_logit = (value() == 4 ? 4 : 4 + value()) + (model_.logit_cap ? 4 : 0);
  double most = outputs + (logits(batch.outputs, on_gpu) * per_logit);
  for (const Footprint& layer : layers_for(batch, on_gpu)) {
    const double forward = config_.objective.kl_coef > 0 ? layer.forward : 0;
    most = std::max({most, forward, outputs + (recompute ? layer.kept : 0) + layer.backward});
  }
  return most;
}

// This follows learner/text/packing.h. A pack holds whole groups (the samples of one prompt) within
// the token budget, or else a single group, whose prompt's activations are kept while its samples
// run. No prompt or sample is ever cut to fit the budget.
double MemoryNeeds::activations(bool recompute, bool on_gpu) const {
  const double budget = config_.learner.micro_batch_tokens;
  const double groups = config_.gate.groups_per_step;
  const double samples = config_.sampling.group_size;
  const double sample = config_.sampling.max_new_tokens;
  const double group = prompt_ + (samples * sample);
  const auto peak_of = [&](const BatchShape& batch) {
    return kept_by_pass(batch, recompute, on_gpu) + workspace_bytes(batch, recompute, on_gpu);
  };

  const double tokens = std::min(budget, groups * group);
  const double packed = std::min(tokens, groups * samples);
  double peak = peak_of({.tokens = tokens,
                         .outputs = std::min(tokens + packed, groups * samples * sample),
                         .spans = std::min(tokens, groups * (samples + 1)),
                         .longest_context = std::min(tokens, longest_sequence()),
                         .contexts = tokens + (packed * std::min(prompt_, tokens)),
                         .states = std::min(tokens, groups),
                         .longest_span = std::min(tokens, std::max(prompt_, sample))});
  if (group > budget) {
    const BatchShape prompt{prompt_, samples, 1, prompt_, prompt_, 0, 1, prompt_};
    const double most = std::clamp(budget, sample, samples * sample);
    const BatchShape rest{most,    most, samples, longest_sequence(), most + (samples * prompt_),
                          prompt_, 0,    sample};
    double prompts_gradient = 0;  // The gradient of what the prompt caches is summed in float32.
    for (const Footprint& layer : layers_for(prompt, on_gpu))
      prompts_gradient += layer.cached / value() * 4;
    peak = std::max(peak, kept_by_pass(prompt, recompute, on_gpu) + prompts_gradient +
                              std::max(peak_of(rest), workspace_bytes(prompt, recompute, on_gpu)));
  }
  const double gradient_norm = parameters() / 50;
  return std::max(peak, gradient_norm) + plain_twins();
}

double MemoryNeeds::server_step(int cache_tokens, bool on_gpu) const {
  constexpr double kSamplerBytesPerLogit = 4.25;
  constexpr double kSamplerBytesPerDraw = 7000;
  const SchedulerOptions scheduling = cache_.scheduling(cache_tokens);
  double table_width =
      count_layers(model_, CacheKind::kFull) > 0 ? scheduling.most_blocks(model_.context) : 0;
  if (const auto window = model_.window())
    table_width += scheduling.most_blocks(*window + scheduling.block_size);
  const double tables = 8.0 * scheduling.most_spans() * table_width;

  const double samples = std::max(config_.sampling.group_size, config_.eval.samples);
  const double sequences = config_.gate.most_in_flight() * samples;
  const auto tokens = std::min<double>(
      {1.0 * scheduling.token_budget, 1.0 * cache_tokens, sequences * longest_sequence()});
  const double spans = std::min<double>(scheduling.most_spans(), sequences);
  const double draws = std::min(sequences, spans * samples);
  const BatchShape batch{tokens,
                         draws,
                         spans,
                         longest_sequence(),
                         spans * longest_sequence(),
                         0,
                         spans,
                         std::min(tokens, longest_sequence())};
  const Layers layers = layers_for(batch, on_gpu);
  const double layer =
      std::ranges::max(layers, {}, &Footprint::forward).forward + (tokens * hidden());
  const double sampling = (logits(draws, on_gpu) * kSamplerBytesPerLogit) +
                          (draws * (kSamplerBytesPerDraw + (2 * hidden())));
  return (on_gpu ? tables : 0) + indices(layers) + std::max(layer, sampling) + plain_twins();
}

}  // namespace sluice
