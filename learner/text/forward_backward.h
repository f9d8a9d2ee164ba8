#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "learner/text/packing.h"
#include "model/layers/decoder.h"
#include "model/ops/attention.h"
#include "model/tensors/params.h"

namespace sluice {

// What a forward pass keeps of each layer for the backward pass. kInputs is gradient checkpointing.
enum class ActivationMode : std::uint8_t { kNothing, kInputs, kActivations };

// A backward pass calls this with each layer's index, once it has added that layer's gradients. The
// function may be empty.
using AfterLayer = std::function<void(int)>;

// Runs one micro-batch forward and backward through the layers. Each layer has its own autograd
// graph, so that gradients accumulate in float32 and a layer can be recomputed.
class ForwardBackward final : private DecoderPass {
 public:
  // Runs the forward pass. A `prefix` is an earlier pass whose tokens come before this pass's
  // tokens. This pass reads the prefix's keys and values, and must go backward before the prefix
  // does. With ActivationMode::kNothing, `gradients` may be null.
  ForwardBackward(const ModelSpec& model, const ParamStore& params,
                  const at::TensorOptions& options, const MicroBatch& micro, ActivationMode mode,
                  ForwardBackward* prefix, const ParamStore* gradients = nullptr);

  [[nodiscard]] const at::Tensor& output() const { return output_; }  // [targets, hidden]

  // Takes the loss's gradient with respect to output(), and adds to the parameters' gradients. Call
  // this at most once.
  void backward(at::Tensor output_gradient, const AfterLayer& after_layer);

 private:
  struct Layer {
    at::Tensor input;
    LayerWeights weights;
    at::Tensor prefix_kv;  // The prefix's `kv`, as an input of this layer's graph.
    at::Tensor output;
    at::Tensor kv;  // Keys and values: [2, tokens, kv_heads, head_dim].
    // The gradient of `kv`, summed over the passes that have this pass as their prefix.
    at::Tensor kv_gradient;
  };

  at::Tensor attend(int index, const at::Tensor& queries, const at::Tensor& keys,
                    const at::Tensor& values) override;
  at::Tensor run_layer(int index, const at::Tensor& input) override;
  void compute(int index, bool with_graph);
  at::Tensor backward_through(int index, const at::Tensor& gradient);

  const ParamStore* gradients_;
  ActivationMode mode_;
  ForwardBackward* prefix_;
  Attend attention_;
  std::vector<Layer> layers_;
  at::Tensor output_;
};

}  // namespace sluice
