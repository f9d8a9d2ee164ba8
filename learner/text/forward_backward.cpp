#include "learner/text/forward_backward.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>

#include <utility>

#include "model/tensors/tensors.h"

namespace sluice {

ForwardBackward::ForwardBackward(const Architecture& model, const Weights& weights,
                                 const MicroBatch& micro, ActivationMode mode,
                                 ForwardBackward* prefix, const Weights* gradients)
    : model_(model),
      weights_(weights),
      gradients_(gradients),
      mode_(mode),
      prefix_(prefix),
      tokens_(to_tensor(micro.batch.tokens, weights.flat.device())),
      rows_(to_tensor(micro.rows, weights.flat.device())),
      rope_(model, micro.batch.positions, weights.flat.device()),
      attention_(span_attention(micro.batch.spans, model, weights.flat.options())),
      layers_(model.layers),
      output_(weights.embedding.index_select(0, tokens_)) {
  for (int index = 0; index < model.layers; ++index) {
    Layer& layer = layers_[index];
    layer.input = output_;
    run(index, mode == ActivationMode::kActivations);
    output_ = layer.output.detach();
    if (mode == ActivationMode::kNothing) layer.input = layer.output = at::Tensor();
  }
}

void ForwardBackward::run(int index, bool with_graph) {
  const auto leaf = [&](const at::Tensor& tensor) {
    return tensor.detach().requires_grad_(with_graph);
  };
  Layer& layer = layers_[index];
  layer.input = leaf(layer.input);
  layer.weights = weights_.layers[index];
  const LayerWeights sums = with_graph ? gradients_->layers[index] : LayerWeights();
  for (std::size_t part = 0; part < sums.size(); ++part) {
    if (sums[part].defined() && sums[part].dim() == 1)
      layer.weights[part] = leaf(layer.weights[part]);
  }
  if (prefix_ != nullptr) layer.prefix_memory = leaf(prefix_->layers_[index].memory);

  const auto attend = [&](const at::Tensor& q, const at::Tensor& k, const at::Tensor& v) {
    layer.memory = at::stack({k, v});
    if (prefix_ == nullptr) return attention_(q, k, v);
    const auto whole = at::cat({layer.prefix_memory, layer.memory}, 1).unbind();
    return attention_(q, whole[0], whole[1]);
  };
  layer.output = run_layer(model_, layer.weights, rope_, attend, layer.input,
                           index + 1 == model_.layers ? rows_ : at::Tensor(), sums);
}

void ForwardBackward::backward(at::Tensor output_gradient, const AfterLayer& after_layer) {
  INVARIANT(mode_ != ActivationMode::kNothing);
  at::Tensor gradient = std::move(output_gradient);
  for (int index = model_.layers - 1; index >= 0; --index) {
    if (mode_ == ActivationMode::kInputs) run(index, /*with_graph=*/true);
    gradient = backward_through(index, gradient);
    if (after_layer) after_layer(index);
  }
  if (!gradients_->embedding.defined()) return;
  if (model_.padding_token)
    gradient.masked_fill_(tokens_.eq(*model_.padding_token).unsqueeze(1), 0);
  gradients_->embedding.index_add_(0, tokens_, gradient.to(at::kFloat));
}

at::Tensor ForwardBackward::backward_through(int index, const at::Tensor& gradient) {
  const Layer layer = std::exchange(layers_[index], {});
  std::vector<at::Tensor> results{layer.output};
  std::vector<at::Tensor> result_gradients{gradient};
  if (layer.memory_gradient.defined()) {
    results.push_back(layer.memory);
    result_gradients.push_back(layer.memory_gradient.to(layer.memory.dtype()));
  }
  torch::autograd::backward(results, result_gradients);

  for (std::size_t part = 0; part < layer.weights.size(); ++part) {
    const at::Tensor& weight = layer.weights[part];
    if (weight.defined() && weight.requires_grad())
      gradients_->layers[index][part].add_(weight.grad());
  }
  if (prefix_ != nullptr) {
    at::Tensor& sum = prefix_->layers_[index].memory_gradient;
    const at::Tensor& share = layer.prefix_memory.grad();
    sum = sum.defined() ? sum.add_(share) : share.to(at::kFloat);
  }
  return layer.input.grad();
}

}  // namespace sluice
