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
  const auto is_for_rows = [](Kernel kernel) {
    return kernel != Kernel::kAttention && kernel != Kernel::kDecodeAttention;
  };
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

MemoryNeeds::Layers MemoryNeeds::layers_on(bool on_gpu) const {
  Layers layers;
  for (const LayerSpec& layer : model_.layers)
    layers.emplace_back(layer, model_.hidden, config_.model, on_gpu);
  return layers;
}

// Returns the bytes that a ForwardBackward keeps from its forward pass until its backward pass.
double MemoryNeeds::kept_by_pass(const Layers& layers, const BatchShape& batch,
                                 bool recompute) const {
  const double keys_and_values = batch.tokens * cached_token();
  double kept = recompute ? keys_and_values : 0;
  for (const ActivationMemory& layer : layers)
    kept += recompute ? batch.tokens * layer.hidden() : layer.kept(batch, &layer == &layers.back());
  const double any_pass = layers.front().inputs(batch) + (batch.outputs * layers.back().hidden());
  return any_pass + kept + (config_.objective.kl_coef > 0 ? any_pass + keys_and_values : 0);
}

// Returns the peak of a ForwardBackward's temporary memory, which occurs in the reference model's
// layers, in the LM head, or in one layer's backward pass.
double MemoryNeeds::workspace_bytes(const Layers& layers, const BatchShape& batch, bool recompute,
                                    bool on_gpu) const {
  constexpr double kScalarsOfALoss = 160;  // The loss takes this many bytes for each sampled token.
  const double outputs = batch.outputs * ((3 * layers.back().hidden()) + kScalarsOfALoss);
  double most = outputs + (logits(batch.outputs, on_gpu) * (value() == 4 ? 4 : 4 + value()));
  for (const ActivationMemory& layer : layers) {
    const double recomputed = recompute ? layer.kept(batch, &layer == &layers.back()) : 0;
    const double forward = config_.objective.kl_coef > 0 ? layer.forward(batch) : 0;
    most = std::max({most, forward, outputs + recomputed + layer.backward(batch)});
  }
  return most;
}

// This follows learner/text/packing.h. A pack holds whole groups (the samples of one prompt) within
// the token budget, or else a single group, whose prompt's activations are kept while its samples
// run. No prompt or sample is ever cut to fit the budget.
double MemoryNeeds::activations(bool recompute, bool on_gpu) const {
  const Layers layers = layers_on(on_gpu);
  const double budget = config_.learner.micro_batch_tokens;
  const double groups = config_.gate.groups_per_step;
  const double samples = config_.sampling.group_size;
  const double sample = config_.sampling.max_new_tokens;
  const double group = prompt_ + (samples * sample);
  const auto peak_of = [&](const BatchShape& batch) {
    return kept_by_pass(layers, batch, recompute) +
           workspace_bytes(layers, batch, recompute, on_gpu);
  };

  const double tokens = std::min(budget, groups * group);
  const double packed = std::min(tokens, groups * samples);
  double peak = peak_of({.tokens = tokens,
                         .outputs = std::min(tokens + packed, groups * samples * sample),
                         .spans = std::min(tokens, groups * (samples + 1)),
                         .longest_context = std::min(tokens, longest_sequence()),
                         .contexts = tokens + (packed * std::min(prompt_, tokens))});
  if (group > budget) {
    const BatchShape prompt{prompt_, samples, 1, prompt_, prompt_};
    const double most = std::clamp(budget, sample, samples * sample);
    const BatchShape rest{most,   most, samples, longest_sequence(), most + (samples * prompt_),
                          prompt_};
    const double prompts_gradient = prompt_ * cached_token() / value() * 4;
    peak = std::max(
        peak, kept_by_pass(layers, prompt, recompute) + prompts_gradient +
                  std::max(peak_of(rest), workspace_bytes(layers, prompt, recompute, on_gpu)));
  }
  const double gradient_norm = parameters() / 50;
  return std::max(peak, gradient_norm) + plain_twins();
}

double MemoryNeeds::cached_token() const {
  double values = 0;
  for (const LayerSpec& layer : model_.layers) values += cache_spec(layer).values_per_token();
  return values * value();
}

double MemoryNeeds::server_step(int cache_tokens, bool on_gpu) const {
  constexpr double kSamplerBytesPerLogit = 4.25;
  constexpr double kSamplerBytesPerDraw = 7000;
  const Layers layers = layers_on(on_gpu);
  SchedulerOptions scheduling = config_.scheduler;
  scheduling.cache_tokens = cache_tokens;
  const double tables = 8.0 * scheduling.most_spans() * scheduling.most_blocks(model_.context);

  const double samples = std::max(config_.sampling.group_size, config_.eval.samples);
  const double sequences = config_.gate.most_in_flight() * samples;
  const auto tokens = std::min<double>(
      {1.0 * scheduling.token_budget, 1.0 * cache_tokens, sequences * longest_sequence()});
  const double spans = std::min<double>(scheduling.most_spans(), sequences);
  const double draws = std::min(sequences, spans * samples);
  const BatchShape batch{tokens, draws, spans, longest_sequence(), spans * longest_sequence()};
  double layer = 0;
  for (const ActivationMemory& each : layers)
    layer = std::max(layer, each.forward(batch) + (tokens * each.hidden()));
  const double sampling = (logits(draws, on_gpu) * kSamplerBytesPerLogit) +
                          (draws * (kSamplerBytesPerDraw + (2 * layers.back().hidden())));
  return (on_gpu ? tables : 0) + layers.front().inputs(batch) + std::max(layer, sampling) +
         plain_twins();
}

}  // namespace sluice
