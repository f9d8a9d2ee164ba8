#pragma once

#include <cstdint>
#include <vector>

#include "actors/config/config.h"
#include "model/spec/activation_memory.h"

namespace sluice {

// The most bytes of tensors that each process of a text trial can come to hold, which it does when
// its prompts and samples are as long as the settings allow. The config and model must outlive it.
class MemoryNeeds {
 public:
  MemoryNeeds(const Config& config, const ModelSpec& model, std::int64_t longest_prompt)
      : config_(config), model_(model), prompt_(static_cast<double>(longest_prompt)) {}

  [[nodiscard]] double parameters() const;  // That are trained.
  [[nodiscard]] double weights() const { return parameters() * value(); }
  [[nodiscard]] double frozen() const;  // With LoRA, the model that each engine has besides.
  [[nodiscard]] double longest_sequence() const;  // In tokens.

  // A rank's weights, reference, gradient, and shard of the master weights and moments.
  [[nodiscard]] double learner_state() const;
  // What a rank adds to that in a forward and backward pass.
  [[nodiscard]] double activations(bool recompute, bool on_gpu) const;
  // What learner 0 adds to it on a GPU, for the weights that it publishes.
  [[nodiscard]] double publishing(Transport transport) const;

  [[nodiscard]] double cached_token() const;
  [[nodiscard]] double served_weights() const { return frozen() + (kServerBuffers * weights()); }
  // What a server needs for a step, beside its weights and a cache of that size.
  [[nodiscard]] double server_step(int cache_tokens, bool on_gpu) const;

 private:
  using Layers = std::vector<ActivationMemory>;

  [[nodiscard]] Layers layers_on(bool on_gpu) const;
  [[nodiscard]] double value() const { return config_.model.dtype == Precision::kBfloat16 ? 2 : 4; }
  [[nodiscard]] double logits(double rows, bool on_gpu) const;  // How many are held at once.
  [[nodiscard]] double plain_twins() const;
  [[nodiscard]] double kept_by_pass(const Layers& layers, const BatchShape& batch,
                                    bool recompute) const;
  [[nodiscard]] double working_room(const Layers& layers, const BatchShape& batch, bool recompute,
                                    bool on_gpu) const;

  const Config& config_;
  const ModelSpec& model_;
  double prompt_;
};

}  // namespace sluice
