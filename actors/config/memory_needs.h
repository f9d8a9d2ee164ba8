#pragma once

#include <cstdint>
#include <vector>

#include "actors/config/cache_sizes.h"
#include "actors/config/config.h"
#include "model/spec/activation_memory.h"

namespace sluice {

// Estimates the peak bytes of tensors in each process of a text trial. The peak occurs when prompts
// and samples are as long as the settings allow. The config and the model must outlive this object.
class MemoryNeeds {
 public:
  MemoryNeeds(const Config& config, const ModelSpec& model, std::int64_t longest_prompt)
      : config_(config),
        model_(model),
        prompt_(static_cast<double>(longest_prompt)),
        cache_(config, model, longest_prompt) {}

  [[nodiscard]] double parameters() const;  // Returns the number of trainable parameters.
  [[nodiscard]] double weights() const { return parameters() * value(); }
  // Returns the bytes of the frozen base model that each learner and server also holds with LoRA.
  [[nodiscard]] double frozen() const;
  [[nodiscard]] double longest_sequence() const;  // Returns a length in tokens.

  // Returns the bytes of one rank's weights, reference model, gradient, and shard of the master
  // weights and Adam moments.
  [[nodiscard]] double learner_state() const;
  // Returns the bytes that a forward and backward pass adds to learner_state().
  [[nodiscard]] double activations(bool recompute, bool on_gpu) const;
  // Returns the bytes that learner 0 adds on its GPU for the weights that it publishes.
  [[nodiscard]] double publishing(Transport transport) const;

  [[nodiscard]] const CacheSizes& cache() const { return cache_; }
  [[nodiscard]] double served_weights() const { return frozen() + (kServerBuffers * weights()); }
  // Returns the bytes that a server needs for one step, besides its weights and its KV cache.
  [[nodiscard]] double server_step(int cache_tokens, bool on_gpu) const;

 private:
  using Layers = std::vector<Footprint>;

  [[nodiscard]] Layers layers_for(const BatchShape& batch, bool on_gpu) const;
  [[nodiscard]] double indices(const Layers& layers) const;
  // Returns the bytes of one value in the model's dtype.
  [[nodiscard]] double value() const { return config_.model.dtype == Precision::kBfloat16 ? 2 : 4; }
  [[nodiscard]] double hidden() const { return model_.hidden * value(); }
  // Returns the number of logits that are held at once.
  [[nodiscard]] double logits(double rows, bool on_gpu) const;
  [[nodiscard]] double plain_twins() const;
  [[nodiscard]] double kept_by_pass(const BatchShape& batch, bool recompute, bool on_gpu) const;
  [[nodiscard]] double workspace_bytes(const BatchShape& batch, bool recompute, bool on_gpu) const;

  const Config& config_;
  const ModelSpec& model_;
  double prompt_;
  CacheSizes cache_;
};

}  // namespace sluice
