#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "learner/text/packing.h"
#include "model/layers/decoder.h"
#include "model/ops/attention.h"
#include "model/tensors/params.h"

namespace sluice {

// What a forward pass keeps of each layer for the backward pass. kInputs is gradient checkpointing,
// and kInputsOnHost also moves those inputs off the GPU.
enum class ActivationMode : std::uint8_t { kNothing, kInputsOnHost, kInputs, kActivations };

// Whether a mixture of experts uses the micro-batch's recorded routing, if it has one.
enum class ExpertChoice : std::uint8_t { kReplayed, kOwn };

// A backward pass calls this with the index of each unit (the head, a layer or the embedding), once
// it has added that unit's gradients.
using AfterUnit = std::function<void(int)>;

// Runs one micro-batch forward and backward through the layers. Each layer has its own autograd
// graph, so that gradients accumulate in float32 and a layer can be recomputed.
class ForwardBackward final : private DecoderPass {
 public:
  // Runs the forward pass. A `prefix` is an earlier pass whose tokens come before this pass's
  // tokens. This pass reads the prefix's keys, values and recurrent states, and must go backward
  // before the prefix does. With ActivationMode::kNothing, `gradients` may be null.
  ForwardBackward(const ModelSpec& model, const ParamStore& params,
                  const at::TensorOptions& options, const MicroBatch& micro, ActivationMode mode,
                  ForwardBackward* prefix, const ParamStore* gradients = nullptr,
                  ExpertChoice experts = ExpertChoice::kReplayed);

  [[nodiscard]] const at::Tensor& output() const { return output_; }  // [targets, hidden]

  // For a mixture of experts, these return the number of tokens that each expert took, [MoE layers,
  // experts], and how many of those choices were replayed against the router's preference. Both are
  // float64.
  [[nodiscard]] const at::Tensor& expert_load() const { return expert_load_; }
  [[nodiscard]] const at::Tensor& overruled() const { return overruled_; }

  // Takes the loss's gradient with respect to output(), and adds to the parameters' gradients. Call
  // this at most once.
  void backward(at::Tensor output_gradient, const AfterUnit& after_unit);

 private:
  struct Layer {
    at::Tensor input;
    LayerWeights weights;
    at::Tensor output;
    // What later tokens need of this layer. For attention that is one tensor of keys and values,
    // [2, tokens, kv_heads, head_dim], and for DeltaNet the two tensors of the prompts'
    // RecurrentStates.
    Tensors cache;
    Tensors prefix_cache;  // The prefix's `cache`, as inputs of this layer's graph.
    // The gradients of `cache`, summed over the passes that have this pass as their prefix.
    Tensors cache_gradients;
  };

  at::Tensor attend(int index, const at::Tensor& queries, const at::Tensor& keys,
                    const at::Tensor& values) override;
  at::Tensor recur(int index, const DeltaInputs& inputs) override;
  at::Tensor choose_experts(int index, const at::Tensor& preferred,
                            const ForwardContext& context) override;
  at::Tensor run_layer(int index, const at::Tensor& input) override;
  void compute(int index, bool with_graph);
  at::Tensor backward_through(int index, const at::Tensor& gradient);

  const ParamStore* gradients_;
  ActivationMode mode_;
  bool is_prefix_;
  ForwardBackward* prefix_;
  // Each of these three is set if the model has layers of its kind.
  Attend full_attention_;
  Attend window_attention_;
  std::optional<ChunkedDeltaRule> delta_rule_;
  at::Tensor replayed_;  // The experts to use, [tokens, MoE layers, top_k], or undefined.
  at::Tensor expert_load_;
  at::Tensor overruled_;
  std::vector<Layer> layers_;
  at::Tensor output_;
};

}  // namespace sluice
