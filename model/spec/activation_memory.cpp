#include "model/spec/activation_memory.h"

#include <algorithm>
#include <cmath>

#include "model/spec/working_set.h"

namespace sluice {
namespace {

constexpr double kFloat32Bytes = 4;
constexpr double kSlotIndexBytes = 4;
constexpr double kIndexBytesPerToken = 64;  // An allowance for ids, positions and similar indices.

// What the formulas of every sublayer depend on.
struct Pass {
  const BatchShape& batch;
  const ModelOptions& options;
  bool on_gpu;
  double hidden;
  double rows;  // The rows that this layer outputs.
  double value = options.value_bytes();
  double lora_rank = options.lora_rank.value_or(0);

  [[nodiscard]] bool uses(Kernel kernel) const { return !options.disable_kernels.contains(kernel); }
  // Returns how many tensors of a matmul's output size are alive at once. A bias and an adapter
  // each need temporaries of that size.
  [[nodiscard]] double outputs_per_matmul(bool has_bias) const {
    if (lora_rank > 0) return 3;
    return has_bias ? 2 : 1;
  }
};

class AttentionMemory {
 public:
  AttentionMemory(const AttentionSpec& spec, const Pass& pass)
      : spec_(spec), pass_(pass), batch_(pass.batch) {
    if (!spec.window) return;
    batch_.longest_context = std::min(batch_.longest_context, batch_.longest_span + *spec.window);
    batch_.contexts = std::min(batch_.contexts, batch_.tokens + (batch_.spans * *spec.window));
  }

  [[nodiscard]] Footprint footprint() const {
    const double tokens = batch_.tokens;
    const double normed = spec_.qk_norm != QkNorm::kNone ? q_size_ + kv_size_ : 0;
    const double gated = spec_.output_gate ? 3 * q_size_ : 0;
    const double with_prefix = batch_.prefix > 0 ? batch_.prefix + tokens : 0;
    // This counts the QKV matmul's output, the rotated queries and keys, the copy of keys and
    // values that the learner stacks, and the result with its log-sum-exp.
    const double own = (3 * q_size_) + (4 * kv_size_) + normed + gated + (3 * pass_.lora_rank);
    const double read = with_prefix > 0 ? 2 * kv_size_ * with_prefix : kv_size_ * tokens;
    const double selected = pass_.rows != tokens ? pass_.rows * q_size_ : 0;
    const double parts = batch_.spans + (tokens * heads_ * batch_.longest_context / kMaxScores);
    const bool is_fused =
        batch_.kind != BatchKind::kPack && fused_qkv_takes(spec_) && pass_.uses(Kernel::kFusedQkv);
    const double projected = (q_size_ + (2 * kv_size_)) * pass_.outputs_per_matmul(false);
    const double heads_at_once = is_fused ? std::max(4 * q_size_, projected + q_size_)
                                          : (4 * q_size_) + (3 * kv_size_) + normed + gated;
    const double slots = is_plain_ ? parts * batch_.longest_context : batch_.contexts;
    return {.kept = (((tokens * own) + read + selected) * pass_.value) +
                    (tokens * heads_ * kFloat32Bytes),
            .forward = (tokens * heads_at_once * pass_.value) + kernel_forward() +
                       (with_prefix * key_and_value_),
            .backward = (tokens * (q_size_ + gated) * pass_.value) + kernel_backward(),
            .cached = tokens * key_and_value_,
            .indices = (tokens * kFloat32Bytes * spec_.head_dim) +
                       (is_in_place_ ? 0 : kSlotIndexBytes * slots)};
  }

 private:
  // Returns the number of context tokens that the largest attention chunk gathers.
  [[nodiscard]] double gathered() const {
    return std::min(is_plain_ ? batch_.spans * batch_.longest_context : batch_.contexts,
                    std::max<double>(kMaxGatheredTokens, batch_.longest_context));
  }

  // Returns the bytes of plain attention's largest chunk: two tensors of scores, their mask, and
  // the queries and results in their several forms.
  [[nodiscard]] double scores() const {
    const double count =
        std::min<double>(heads_ * batch_.tokens * batch_.longest_context, kMaxScores);
    return (count * ((2 * kFloat32Bytes) + (1 / heads_))) +
           (batch_.tokens * 4 * q_size_ * kFloat32Bytes);
  }

  [[nodiscard]] double kernel_forward() const {
    if (batch_.kind == BatchKind::kDecodeStep) return 0;
    if (is_plain_)
      return (gathered() * (key_and_value_ + (2 * kv_size_ * kFloat32Bytes))) + scores();
    if (!is_flash_) return 0;
    if (is_in_place_) return batch_.tokens * q_size_ * pass_.value;
    return (gathered() * key_and_value_) +
           (std::min(batch_.tokens, gathered()) * q_size_ * pass_.value);
  }

  [[nodiscard]] double kernel_backward() const {
    if (is_in_place_) {
      const double padded =
          std::min(batch_.tokens + (kFlashSpanPadding * batch_.spans),
                   std::max<double>(kMaxFlashTokens, batch_.tokens + kFlashSpanPadding));
      return (2 * batch_.tokens * q_size_ * pass_.value) +
             ((batch_.prefix + batch_.tokens) * key_and_value_) +
             flash_backward(std::max(batch_.tokens, batch_.prefix), padded);
    }
    const double sums =
        (batch_.tokens * q_size_ * pass_.value) +
        ((batch_.prefix + batch_.tokens) * 2 * kv_size_ * (kFloat32Bytes + pass_.value));
    if (is_plain_)
      return sums + (gathered() * (key_and_value_ + (4 * kv_size_ * kFloat32Bytes))) + scores();
    if (!is_flash_) return sums;
    const double padded =
        std::min(batch_.tokens + (kFlashSpanPadding * batch_.spans),
                 std::max<double>(kMaxGatheredTokens, batch_.longest_context + kFlashSpanPadding));
    return sums + (gathered() * key_and_value_) +
           (std::min(batch_.tokens, gathered()) * q_size_ * pass_.value) +
           flash_backward(gathered(), padded);
  }

  // FlashAttention makes the gradients of keys and values for each query head, before it sums the
  // heads that share a KV head. It sums the queries' gradients in float32, with head_dim padded to
  // a multiple of 32.
  [[nodiscard]] double flash_backward(double keys, double padded_queries) const {
    const double for_each_head = q_size_ > kv_size_ ? 2 * q_size_ * pass_.value : 0;
    return (keys * (key_and_value_ + for_each_head)) +
           (padded_queries * heads_ * ((32 * std::ceil(spec_.head_dim / 32.0)) + 1) *
            kFloat32Bytes);
  }

  const AttentionSpec& spec_;
  const Pass& pass_;
  BatchShape batch_;  // A sliding window shortens the contexts.
  double heads_ = spec_.heads;
  double q_size_ = heads_ * spec_.head_dim;
  double kv_size_ = spec_.kv_heads * spec_.head_dim;
  double key_and_value_ = 2 * kv_size_ * pass_.value;
  bool is_flash_ = pass_.on_gpu && pass_.uses(Kernel::kAttention) &&
                   flash_attention_takes(spec_.head_dim, pass_.value == 2);
  bool is_in_place_ = is_flash_ && batch_.kind == BatchKind::kPack && !spec_.window;
  // If it is neither flash nor plain, attention uses the CPU kernel, which copies nothing.
  bool is_plain_ = pass_.on_gpu ? !is_flash_ : !pass_.uses(Kernel::kAttention);
};

Footprint footprint_of(const AttentionSpec& spec, const Pass& pass) {
  return AttentionMemory(spec, pass).footprint();
}

Footprint footprint_of(const DeltaNetSpec& spec, const Pass& pass) {
  const BatchShape& batch = pass.batch;
  const double channels = spec.channels();
  const double values = spec.value_size();
  const double state = state_bytes(spec, pass.value);
  const double per_head = batch.tokens * spec.value_heads * kFloat32Bytes;
  // The layer keeps the convolution's input, the recurrence's output, the gate beside that output's
  // norm, and their product.
  Footprint bytes{
      .kept = (batch.tokens * (channels + (4 * pass.lora_rank)) * pass.value) +
              (pass.rows * 4 * values * pass.value) + (5 * per_head) + (batch.states * state),
      .forward = batch.tokens * pass.value *
                 std::max((channels + values) * pass.outputs_per_matmul(false),
                          (3 * channels) + (5 * values)),
      .backward =
          batch.tokens * ((channels * (kFloat32Bytes + pass.value)) + (2 * values * pass.value)),
      .cached = batch.states * state};
  if (batch.kind == BatchKind::kDecodeStep) return bytes;  // It updates the states in place.
  bytes.forward += batch.states * state;
  if (!pass.on_gpu && pass.uses(Kernel::kDeltaRule)) {
    bytes.forward += batch.states * state;
    return bytes;
  }

  // The plain form pads each span to whole chunks, and its float32 temporaries are those of one
  // wave.
  const double chunks = std::min((batch.tokens / kDeltaChunkTokens) + batch.spans,
                                 batch.spans * std::ceil(batch.longest_span / kDeltaChunkTokens));
  const double pieces = batch.spans + std::floor(chunks / kMaxDeltaChunks);
  // A learner's prompts, which are the spans that produce a state, run before their samples.
  const double prompts = batch.spans >= 2 * batch.states ? batch.states : 0;
  const double in_wave = std::min<double>(chunks - prompts, kMaxDeltaChunks);
  const double wave = in_wave * kDeltaChunkTokens * kFloat32Bytes;
  const double keys = spec.value_heads * spec.key_dim;
  const double squares = spec.value_heads * kDeltaChunkTokens;
  const double convolution = (2.0 * spec.conv_taps + 1) * channels;
  const double padded_output = chunks * kDeltaChunkTokens * values * pass.value;
  bytes.kept += pieces * state;
  const double convolving = (batch.tokens * channels * kFloat32Bytes) + (wave * convolution);
  const double solving = (wave * ((5 * keys) + (5 * values) + (4 * squares))) +
                         (3 * std::min(pieces, in_wave) * state);
  bytes.forward += (pieces * state) + padded_output +
                   std::max({convolving, solving, padded_output + (pieces * state)});
  bytes.backward +=
      padded_output + (in_wave * state) + (4 * std::min(pieces, in_wave) * state) +
      (wave * (((spec.conv_taps + 2.0) * channels) + (10 * keys) + (6 * values) + (6 * squares)));
  bytes.indices = chunks * kDeltaChunkTokens * 8 * (spec.conv_taps + 3);
  return bytes;
}

// A gated network keeps the gate and up matmul's output, and their product. An adapter adds a third
// gradient of that width to the network's two.
Footprint gated_network(double rows, double width, bool has_bias, const Pass& pass) {
  return {
      .kept = rows * ((3 * width) + (4 * pass.lora_rank)) * pass.value,
      .forward = rows * width * pass.value * std::max(3.0, 2 * pass.outputs_per_matmul(has_bias)),
      .backward = rows * width * pass.value * (pass.lora_rank > 0 ? 3 : 2)};
}

Footprint footprint_of(const MlpSpec& spec, const Pass& pass) {
  return gated_network(pass.rows, spec.intermediate, spec.bias, pass);
}

Footprint footprint_of(const MoeSpec& spec, const Pass& pass) {
  constexpr double kIndexBytesPerPair = 48;
  const double pairs = pass.rows * spec.top_k;  // Each token is copied to each of its experts.
  const double copies = pairs * pass.hidden * pass.value;
  const double inner = pairs * spec.intermediate * pass.value;
  const double routing =
      (pass.rows * spec.experts * 2 * kFloat32Bytes) + (pairs * kIndexBytesPerPair);
  const Footprint experts = gated_network(pairs, spec.intermediate, false, pass);
  const Footprint shared = gated_network(pass.rows, spec.shared_intermediate, false, pass);
  const double shared_output =
      spec.shared_intermediate > 0 ? pass.rows * pass.hidden * pass.value : 0;
  // A GPU makes the gradient of all experts' matrices in the model's dtype, before it adds them up.
  // With LoRA, a pass instead has a reordered copy of the adapters' second matrices.
  const double rows_of_matrices = spec.experts * 2 * spec.intermediate * pass.value;
  const double adapters =
      (rows_of_matrices + (spec.experts * pass.hidden * pass.value)) * pass.lora_rank;
  const double matrices = pass.lora_rank > 0 ? adapters : rows_of_matrices * pass.hidden;
  const bool is_grouped = pass.on_gpu && pass.uses(Kernel::kGroupedMatmul) && pass.value == 2;
  return {
      .kept = routing + copies + experts.kept + inner + shared.kept + shared_output + adapters,
      .forward = routing + adapters +
                 std::max({copies + experts.forward,
                           inner + (copies * std::max(2.0, pass.outputs_per_matmul(false))),
                           inner + shared.forward + (2 * shared_output)}),
      .backward = (pass.lora_rank > 0 ? 2 * copies : copies) + inner + (is_grouped ? matrices : 0),
      .indices = pass.batch.tokens * spec.top_k * 2};
}

}  // namespace

Footprint layer_footprint(const ModelSpec& model, int layer, const BatchShape& batch,
                          const ModelOptions& options, bool on_gpu) {
  const LayerSpec& spec = model.layers[layer];
  const Pass pass{batch, options, on_gpu, static_cast<double>(model.hidden),
                  layer + 1 == model.layer_count() ? batch.outputs : batch.tokens};
  const auto of = [&](const auto& sublayer) { return footprint_of(sublayer, pass); };
  const Footprint mixer = std::visit(of, spec.mixer);
  Footprint ffn = std::visit(of, spec.ffn);

  // Each sublayer keeps its input, and one more hidden state for each of its norms.
  const double hidden = pass.hidden * pass.value;
  const double around = hidden * (spec.norms_inputs && spec.norms_outputs ? 3 : 2);
  ffn.kept += pass.rows * around;
  const double most_rows = std::max(batch.tokens, pass.rows);
  // By the time that the mixer goes backward, what the feed-forward network kept has been freed.
  return {.kept = (batch.tokens * around) + mixer.kept + ffn.kept,
          .forward = std::max((2 * batch.tokens * hidden) + mixer.forward,
                              (4 * most_rows * hidden) + ffn.forward),
          .backward = (2 * most_rows * hidden) + std::max(ffn.backward, mixer.backward - ffn.kept),
          .cached = mixer.cached,
          .indices = (batch.tokens * kIndexBytesPerToken) + mixer.indices +
                     (ffn.indices * model.moe_layers())};
}

double state_bytes(const DeltaNetSpec& spec, double value_bytes) {
  return (kFloat32Bytes * spec.value_size() * spec.key_dim) +
         (value_bytes * (spec.conv_taps - 1) * spec.channels());
}

}  // namespace sluice
