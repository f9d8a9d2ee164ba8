#include "learner/text/forward_backward.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <torch/csrc/autograd/autograd.h>

#include <utility>

#include "model/tensors/tensors.h"

namespace sluice {

ForwardBackward::ForwardBackward(const ModelSpec& model, const ParamStore& params,
                                 const at::TensorOptions& options, const MicroBatch& micro,
                                 ActivationMode mode, ForwardBackward* prefix,
                                 const ParamStore* gradients)
    : DecoderPass(model, params, micro.batch, micro.rows, options.device()),
      gradients_(gradients),
      mode_(mode),
      prefix_(prefix),
      attention_(span_attention(micro.batch.spans, model.attention(), options)),
      layers_(model.layers.size()) {
  output_ = forward();
}

at::Tensor ForwardBackward::run_layer(int index, const at::Tensor& input) {
  Layer& layer = layers_[index];
  layer.input = input;
  compute(index, mode_ == ActivationMode::kActivations);
  at::Tensor output = layer.output.detach();
  if (mode_ != ActivationMode::kActivations) layer.weights = {};
  if (mode_ == ActivationMode::kNothing) layer.input = layer.output = at::Tensor();
  return output;
}

// The graph's leaves are the layer's input, the prefix's keys and values, and the trained norms and
// biases.
void ForwardBackward::compute(int index, bool with_graph) {
  const auto make_leaf = [&](at::Tensor& tensor) {
    tensor = tensor.detach().requires_grad_(with_graph);
  };
  Layer& layer = layers_[index];
  make_leaf(layer.input);
  layer.weights = params_.gather_layer(index);
  const LayerWeights grads = with_graph ? gradients_->gather_layer(index) : LayerWeights();
  for (std::size_t i = 0; i < grads.all.size(); ++i) {
    const Param<at::Tensor>& grad = grads.all[i];
    if (grad.weight.defined() && grad.weight.dim() == 1) make_leaf(layer.weights.all[i].weight);
    if (grad.bias.defined()) make_leaf(layer.weights.all[i].bias);
  }
  if (prefix_ != nullptr) make_leaf(layer.prefix_kv = prefix_->layers_[index].kv);
  layer.output = apply_layer(index, layer.weights, layer.input, grads);
}

at::Tensor ForwardBackward::attend(int index, const at::Tensor& queries, const at::Tensor& keys,
                                   const at::Tensor& values) {
  Layer& layer = layers_[index];
  layer.kv = at::stack({keys, values});
  if (prefix_ == nullptr) return attention_(queries, keys, values);
  const auto whole = at::cat({layer.prefix_kv, layer.kv}, 1).unbind();
  return attention_(queries, whole[0], whole[1]);
}

void ForwardBackward::backward(at::Tensor output_gradient, const AfterLayer& after_layer) {
  INVARIANT(mode_ != ActivationMode::kNothing);
  at::Tensor gradient = std::move(output_gradient);
  for (int index = model_.layer_count() - 1; index >= 0; --index) {
    if (mode_ == ActivationMode::kInputs) compute(index, /*with_graph=*/true);
    gradient = backward_through(index, gradient);
    if (after_layer) after_layer(index);
  }
  const at::Tensor of_embedding = gradients_->gather_embedding();
  if (!of_embedding.defined()) return;
  if (model_.padding_token)
    gradient.masked_fill_(tokens_.eq(*model_.padding_token).unsqueeze(1), 0);
  of_embedding.index_add_(0, tokens_, gradient.to(at::kFloat));
}

at::Tensor ForwardBackward::backward_through(int index, const at::Tensor& gradient) {
  const Layer layer = std::exchange(layers_[index], {});
  std::vector<at::Tensor> results{layer.output};
  std::vector<at::Tensor> result_gradients{gradient};
  if (layer.kv_gradient.defined()) {
    results.push_back(layer.kv);
    result_gradients.push_back(layer.kv_gradient.to(layer.kv.dtype()));
  }
  torch::autograd::backward(results, result_gradients);

  const auto add_if_leaf = [](const at::Tensor& sum, const at::Tensor& weight) {
    if (weight.defined() && weight.requires_grad()) sum.add_(weight.grad());
  };
  const LayerWeights grads = gradients_->gather_layer(index);
  for (std::size_t i = 0; i < grads.all.size(); ++i) {
    add_if_leaf(grads.all[i].weight, layer.weights.all[i].weight);
    add_if_leaf(grads.all[i].bias, layer.weights.all[i].bias);
  }
  if (prefix_ != nullptr) {
    at::Tensor& sum = prefix_->layers_[index].kv_gradient;
    const at::Tensor& share = layer.prefix_kv.grad();
    sum = sum.defined() ? sum.add_(share) : share.to(at::kFloat);
  }
  return layer.input.grad();
}

}  // namespace sluice
