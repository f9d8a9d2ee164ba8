#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "learner/text/packing.h"
#include "model/layers/transformer.h"
#include "model/ops/attention.h"
#include "model/tensors/params.h"

namespace sluice {

// What a pass keeps of each layer for going backward.
enum class ActivationMode : std::uint8_t { kNothing, kInputs, kActivations };

// Is told of each layer whose gradients a backward pass has added. It may be empty.
using AfterLayer = std::function<void(int)>;

// One micro-batch's way through the layers and back. Each layer has an autograd graph of its own,
// so that gradients add up in float32 and a layer can be computed again.
class ForwardBackward {
 public:
  // Runs the layers. With a `prefix`, contexts count that pass's tokens before this one's: this
  // pass reads its keys and values, and must go backward before it does. One that keeps nothing
  // needs no `gradients`.
  ForwardBackward(const Architecture& model, const Weights& weights, const MicroBatch& micro,
                  ActivationMode mode, ForwardBackward* prefix, const Weights* gradients = nullptr);

  [[nodiscard]] const at::Tensor& output() const { return output_; }  // [targets, hidden]

  // From the loss's gradient at output(), adds to the gradients. Call it at most once.
  void backward(at::Tensor output_gradient, const AfterLayer& after_layer);

 private:
  struct Layer {
    at::Tensor input;
    LayerWeights weights;
    at::Tensor prefix_memory;  // The prefix's `memory`, as an input of this layer's graph.
    at::Tensor output;
    at::Tensor memory;           // Keys and values: [2, tokens, kv_heads, head_dim].
    at::Tensor memory_gradient;  // What passes that had this one as their prefix left for it.
  };

  void run(int index, bool with_graph);
  at::Tensor backward_through(int index, const at::Tensor& gradient);

  const Architecture& model_;
  const Weights& weights_;
  const Weights* gradients_;
  ActivationMode mode_;
  ForwardBackward* prefix_;
  at::Tensor tokens_;
  at::Tensor rows_;
  RotaryEmbedding rope_;
  Attend attention_;
  std::vector<Layer> layers_;
  at::Tensor output_;
};

}  // namespace sluice
