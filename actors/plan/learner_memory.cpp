#include "actors/plan/learner_memory.h"

#include <bit>

namespace sluice {
namespace {

constexpr double kFloat = 4;
constexpr double kOptimizerBytes = 3 * kFloat;  // A master weight and two moments.

}  // namespace

// Rank 0 has the largest shard.
LearnerMemory::LearnerMemory(const Config& config, const Workload& workload, bool on_gpu)
    : config_(config),
      workload_(workload),
      pass_{workload.model, config.model, on_gpu},
      trained_(workload.units(config.model.lora_config())),
      whole_(workload.units({})),
      shard_(trained_, {0, config.learner.ranks(), config.learner.is_sharded()}),
      has_fixed_(config.model.lora_rank || config.objective.kl_coef > 0),
      is_offloaded_(on_gpu && config.learner.offload.value_or(false)),
      offloads_inputs_(on_gpu && config.learner.offload_inputs.value_or(false)),
      recomputes_(config.learner.recomputes()) {}

// With LoRA the frozen model serves as the reference model.
double LearnerMemory::weights() const {
  const double fixed = has_fixed_ ? Shard(whole_, shard_.sharding()).buffer_size() : 0;
  const bool has_starting_adapters = workload_.continues_adapters && config_.objective.kl_coef > 0;
  return ((((has_starting_adapters ? 2 : 1) * shard_.buffer_size()) + fixed) * pass_.value()) +
         (is_offloaded_ ? 0 : teacher_anywhere());
}

double LearnerMemory::teacher_anywhere() const {
  if (!workload_.teacher) return 0;
  return Shard(workload_.teacher->units({}), shard_.sharding()).buffer_size() * pass_.value();
}

double LearnerMemory::kept_by_teacher(const BatchShape& batch, bool is_prefix) const {
  if (!workload_.teacher) return 0;
  const PassMemory teacher{workload_.teacher->model, config_.model, pass_.on_gpu};
  const PassMemory::Layers layers = teacher.layers_for(batch);
  double bytes = teacher.indices(layers) + (batch.outputs * teacher.hidden());
  for (const Footprint& layer : layers) bytes += is_prefix ? layer.cached : 0;
  return bytes;
}

// A teacher that is not whole on the device has two layers there at a time, or else its embedding
// or its head. The divergence holds three more arrays of the logits' size.
std::pair<double, double> LearnerMemory::workspace_of_teacher(const BatchShape& batch) const {
  if (!workload_.teacher) return {};
  const PassMemory teacher{workload_.teacher->model, config_.model, pass_.on_gpu};
  const bool is_split = shard_.sharding().splits_weights;
  const std::span<const ParamUnit> units = workload_.teacher->units({});
  const double value = is_split || is_offloaded_ ? pass_.value() : 0;
  const double layers =
      2 * value * largest_of(units.subspan(unit_of_layer(0), teacher.model.layer_count()));
  const double end = value * largest_of(units) * (is_split && is_offloaded_ ? 1.5 : 1);
  const double forward =
      std::ranges::max(teacher.layers_for(batch), {}, &Footprint::forward).forward;
  return {layers + std::max(end, forward + (batch.tokens * teacher.hidden())),
          layers + end + (batch.outputs * teacher.hidden()) +
              (3 * kFloat * pass_.logits(batch.outputs))};
}

double LearnerMemory::gradient() const {
  return workload_.trains ? kFloat * shard_.buffer_size() : 0;
}

// In float32 the weights serve as the master weights, unless those are offloaded.
double LearnerMemory::optimizer_anywhere() const {
  if (!workload_.trains) return 0;
  return shard_.size() *
         (kOptimizerBytes - (pass_.value() == kFloat && !is_offloaded_ ? kFloat : 0));
}

double LearnerMemory::backup() const {
  const bool is_needed = workload_.trains && config_.optimizer.updates_per_step() > 1;
  return is_needed ? kOptimizerBytes * shard_.size() : 0;
}

// On the CPU a large state is not copied: a step there takes far longer than the writing.
double LearnerMemory::checkpoint_copy() const {
  constexpr double kSmallState = 2e9;
  const bool is_small = kOptimizerBytes * trained_.back().slice.end <= kSmallState;
  const bool is_copied = workload_.trains && (is_small || pass_.on_gpu);
  return is_copied ? kOptimizerBytes * shard_.size() : 0;
}

// LibTorch rounds pinned memory up to a power of two, and keeps the blocks of each size that it has
// used. All smaller sizes together take as much again.
double LearnerMemory::offloaded_inputs() const {
  if (!offloads_inputs_ || !workload_.trains) return 0;
  const double prefix = config_.task.has_agent() || config_.is_supervised()
                            ? longest_pass_of_a_tree()
                            : workload_.longest_prompt;
  const auto tokens = std::max<double>(
      {prefix, 1.0 * config_.learner.token_budget(), 1.0 * config_.sampling.max_new_tokens});
  const auto blocks = [&](double rows) {
    return static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(rows * pass_.hidden())));
  };
  return workload_.model.layer_count() * 2 * (blocks(tokens) + blocks(prefix));
}

double LearnerMemory::step() const {
  const bool is_sharded = shard_.sharding().splits_weights;
  const double publishing = is_sharded ? largest_of(trained_) * pass_.value() : 0;
  if (!workload_.trains) return publishing;
  double largest_part = 0;
  for (const Shard::Part& part : shard_.parts())
    largest_part = std::max<double>(largest_part, std::min(part.own.size(), kMaxStreamedValues));
  const double streamed = is_offloaded_ ? kOptimizerBytes * largest_part : 0;
  // `squared_norm` makes a float for each 1024 values, a copy of those, and a double.
  const double gradient_norm = shard_.size() / 1024.0 * ((2 * kFloat) + sizeof(double));
  return std::max({activations() + (is_sharded ? layer_slots() : 0), publishing,
                   streamed + gradient_norm}) +
         pass_.plain_twins();
}

// Each store of sharded parameters has room for two layers (learner/parallel/sharded_params.h).
double LearnerMemory::layer_slots() const {
  const auto largest_layer = [&](std::span<const ParamUnit> units) {
    return largest_of(units.subspan(unit_of_layer(0), workload_.model.layer_count()));
  };
  return 2 * ((largest_layer(trained_) * (pass_.value() + kFloat)) +
              (has_fixed_ ? largest_layer(whole_) * pass_.value() : 0));
}

// Returns the bytes that a ForwardBackward keeps from its forward pass until its backward pass.
double LearnerMemory::kept_by_pass(const BatchShape& batch, bool is_prefix) const {
  const PassMemory::Layers layers = pass_.layers_for(batch);
  const double input = offloads_inputs_ ? 0 : batch.tokens * pass_.hidden();
  double cached = 0;
  double kept = 0;
  for (const Footprint& layer : layers) {
    cached += is_prefix ? layer.cached : 0;
    kept += recomputes_ ? input : layer.kept;
  }
  const double any_pass = pass_.indices(layers) + (batch.outputs * pass_.hidden());
  return kept_by_teacher(batch, is_prefix) + any_pass + kept + (recomputes_ ? cached : 0) +
         (config_.objective.kl_coef > 0 ? any_pass + cached : 0);
}

// Returns the peak of a ForwardBackward's temporary memory, which occurs in a layer's forward pass
// without gradients, in the LM head, in one layer's backward pass, or in the embedding's.
double LearnerMemory::workspace_bytes(const BatchShape& batch) const {
  constexpr double kScalarsOfALoss = 160;  // The loss takes this many bytes for each sampled token.
  const ModelSpec& model = workload_.model;
  const double value = pass_.value();
  const double scalars = batch.outputs * kScalarsOfALoss;
  const double per_logit =
      (value == kFloat ? kFloat : kFloat + value) + (model.logit_cap ? kFloat : 0);
  double head =
      scalars + (batch.outputs * 3 * pass_.hidden()) + (pass_.logits(batch.outputs) * per_logit);
  double embedding = batch.tokens * model.hidden * (kFloat + (2 * value));
  if (shard_.sharding().splits_weights) {
    const double gradient = config_.model.lora_rank ? 0 : kFloat;
    const double table = whole_.front().slice.size();
    head += (whole_.back().slice.size() + (model.tied ? table : 0)) * (value + gradient);
    embedding += table * std::max(value, gradient);
  }
  const auto [teachers_layers, teachers_head] = workspace_of_teacher(batch);
  // Each kept token of a chunk has an index and a logit.
  const double kept = pass_.logits(batch.outputs) / model.vocabulary *
                      config_.sampling.truncation.most_kept() * (sizeof(std::int64_t) + kFloat);
  double most = std::max({head + teachers_head + kept, embedding, teachers_layers});
  const double output_gradient = batch.outputs * pass_.hidden();
  const double kept_input = offloads_inputs_ ? 0 : batch.tokens * pass_.hidden();
  for (const Footprint& layer : pass_.layers_for(batch)) {
    const double forward = config_.objective.kl_coef > 0 ? layer.forward : 0;
    most = std::max(
        {most, forward,
         scalars + output_gradient + (recomputes_ ? layer.kept - kept_input : 0) + layer.backward});
  }
  return most;
}

// This follows learner/text/packing.h. A pack holds whole groups (the samples of one prompt) within
// the token budget, or else a single group, whose prompt's activations are kept while its samples
// run. No prompt or sample is ever cut to fit the budget.
double LearnerMemory::activations() const {
  if (config_.task.has_agent()) return activations_of_a_tree();
  if (config_.is_supervised()) return activations_of_examples();
  const double budget = config_.learner.token_budget();
  const double groups = config_.gate.groups_per_step;
  const double samples = config_.sampling.group_size;
  const double sample = config_.sampling.max_new_tokens;
  const double prompt = workload_.longest_prompt;
  const double sequence = prompt + sample;
  const double group = workload_.longest_group(config_);
  const auto peak_of = [&](const BatchShape& batch) {
    return kept_by_pass(batch, /*is_prefix=*/false) + workspace_bytes(batch);
  };

  const double tokens = std::min(budget, groups * group);
  const double packed = std::min(tokens, groups * samples);
  const double of_whole_groups =
      peak_of({.tokens = tokens,
               .outputs = std::min(tokens + packed, groups * samples * sample),
               .spans = std::min(tokens, groups * (samples + 1)),
               .longest_context = std::min(tokens, sequence),
               .contexts = tokens + (packed * std::min(prompt, tokens)),
               .states = std::min(tokens, groups),
               .longest_span = std::min(tokens, std::max(prompt, sample))});
  if (group <= budget) return of_whole_groups;

  const BatchShape first{prompt, samples, 1, prompt, prompt, 0, 1, prompt};
  const double most = std::clamp(budget, sample, samples * sample);
  const BatchShape rest{most,   most, samples, sequence, most + (samples * prompt),
                        prompt, 0,    sample};
  return std::max(of_whole_groups, activations_of(first, rest));
}

double LearnerMemory::activations_of(const BatchShape& first, const BatchShape& rest) const {
  double prefix_gradient = 0;  // The gradient of what the prefix caches is summed in float32.
  for (const Footprint& layer : pass_.layers_for(first))
    prefix_gradient += layer.cached / pass_.value() * kFloat;
  const double of_rest = kept_by_pass(rest, /*is_prefix=*/false) + workspace_bytes(rest);
  return kept_by_pass(first, /*is_prefix=*/true) + prefix_gradient +
         std::max(of_rest, workspace_bytes(first));
}

// Any part of an example may be its prompt. An example that is over the budget has its prompt in
// one pass and the rest in another. If it branches, each of the two may be as long as a whole path.
double LearnerMemory::activations_of_examples() const {
  const double rows = config_.gate.groups_per_step;
  const double longest = workload_.longest_prompt;
  const double budget = config_.learner.token_budget();
  const auto pass_of = [&](double tokens, double spans, double prefix) {
    const double context = std::min(longest, tokens + prefix);
    return BatchShape{tokens,
                      tokens,
                      spans,
                      context,
                      (2 * tokens) + prefix,
                      prefix,
                      spans / 2,
                      std::min(longest, tokens)};
  };
  if (workload_.has_branching_rows) {
    const double most = std::max(budget, longest);
    const double spans = std::min(most, 8 * rows);
    return activations_of(pass_of(most, spans, 0), pass_of(most, spans, most));
  }
  const double tokens = std::min(budget, rows * longest);
  const BatchShape whole = pass_of(tokens, std::min(tokens, 2 * rows), 0);
  const double of_whole_rows = kept_by_pass(whole, /*is_prefix=*/false) + workspace_bytes(whole);
  if (longest <= budget) return of_whole_rows;
  return std::max({of_whole_rows, activations_of(pass_of(longest, 2, 0), pass_of(1, 2, longest)),
                   activations_of(pass_of(1, 2, 0), pass_of(longest, 2, 1))});
}

double LearnerMemory::longest_pass_of_a_tree() const {
  return std::max<double>(config_.learner.token_budget(), workload_.longest_sequence(config_));
}

// An agent's group may have any shape, so either kind of pass may be as long as any path.
double LearnerMemory::activations_of_a_tree() const {
  const double tokens = longest_pass_of_a_tree();
  const double sequence = workload_.longest_sequence(config_);
  const double calls = std::min(tokens, 1.0 * config_.sampling.group_size * config_.task.max_turns);
  const double outputs =
      std::min(tokens, config_.gate.groups_per_step * calls * config_.sampling.max_new_tokens);
  const BatchShape first{tokens, outputs, calls, sequence, calls * sequence, 0, calls, sequence};
  return activations_of(
      first, {tokens, outputs, calls, sequence, calls * sequence, tokens, calls, sequence});
}

}  // namespace sluice
