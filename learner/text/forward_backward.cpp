#include "learner/text/forward_backward.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include <utility>

#include "model/tensors/tensors.h"

namespace sluice {

ForwardBackward::ForwardBackward(const ModelSpec& model, const ParamStore& params,
                                 const at::TensorOptions& options, const MicroBatch& micro,
                                 ActivationMode mode, ForwardBackward* prefix,
                                 const ParamStore* gradients, ExpertChoice experts)
    : DecoderPass(model, params,
                  DecoderInputs::upload(model, micro.batch, micro.rows, options.device())),
      gradients_(gradients),
      mode_(mode),
      is_prefix_(micro.is_prefix),
      prefix_(prefix),
      layers_(model.layers.size()) {
  const std::vector<Span>& spans = micro.batch.spans;
  AttentionSpec attention = model.attention();
  attention.window.reset();
  if (count_layers(model, CacheKind::kFull) > 0)
    full_attention_ = pack_attention(spans, attention, options);
  attention.window = model.window();
  if (attention.window) window_attention_ = pack_attention(spans, attention, options);
  if (const DeltaNetSpec* spec = model.delta_net())
    delta_rule_.emplace(spans, *spec, options.device());
  if (const MoeSpec* moe = model.moe()) {
    expert_load_ = at::zeros({model.moe_layers(), moe->experts}, options.dtype(at::kDouble));
    overruled_ = at::zeros({}, expert_load_.options());
    if (experts == ExpertChoice::kReplayed && !micro.routing.empty()) {
      replayed_ = to_tensor(micro.routing, options.device())
                      .view({micro.batch.size(), model.moe_layers(), moe->top_k});
    }
  }
  output_ = forward();
}

at::Tensor ForwardBackward::run_layer(int index, const at::Tensor& input) {
  Layer& layer = layers_[index];
  layer.input = input;
  compute(index, mode_ == ActivationMode::kActivations);
  at::Tensor output = layer.output.detach();
  if (mode_ == ActivationMode::kActivations) return output;

  Layer kept;
  if (mode_ != ActivationMode::kNothing) kept.input = input;
  if (mode_ == ActivationMode::kInputsOnHost && !input.is_cpu()) {
    kept.input = at::empty(input.sizes(), input.options().device(at::kCPU).pinned_memory(true))
                     .copy_(input, /*non_blocking=*/true);
  }
  if (is_prefix_) kept.cache = layer.cache;
  layer = std::move(kept);
  return output;
}

// The graph's leaves are the layer's input, the prefix's cache, and the trained parameters that are
// not matrices.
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
    if (grad.weight.defined() && grad.weight.dim() != 2) make_leaf(layer.weights.all[i].weight);
    if (grad.bias.defined()) make_leaf(layer.weights.all[i].bias);
  }
  if (prefix_ != nullptr) layer.prefix_cache = prefix_->layers_[index].cache;
  for (at::Tensor& tensor : layer.prefix_cache) make_leaf(tensor);
  layer.output = apply_layer(index, layer.weights, layer.input, grads);
}

at::Tensor ForwardBackward::attend(int index, const at::Tensor& queries, const at::Tensor& keys,
                                   const at::Tensor& values) {
  Layer& layer = layers_[index];
  const bool has_window = cache_kind(model_.layers[index]) == CacheKind::kWindow;
  const Attend& attention = has_window ? window_attention_ : full_attention_;
  layer.cache = {at::stack({keys, values})};
  if (prefix_ == nullptr) return attention(queries, keys, values);
  const auto whole = at::cat({layer.prefix_cache[0], layer.cache[0]}, 1).unbind();
  return attention(queries, whole[0], whole[1]);
}

at::Tensor ForwardBackward::recur(int index, const DeltaInputs& inputs) {
  INVARIANT(delta_rule_.has_value());
  Layer& layer = layers_[index];
  RecurrentStates stored;
  if (prefix_ != nullptr) stored = {layer.prefix_cache[0], layer.prefix_cache[1]};
  const auto [output, written] = (*delta_rule_)(inputs, stored);
  layer.cache = {written.history, written.memory};
  return output;
}

at::Tensor ForwardBackward::choose_experts(int index, const at::Tensor& preferred,
                                           const ForwardContext& context) {
  const int moe_index = model_.moe_layers(index);
  at::Tensor chosen = preferred;
  if (replayed_.defined()) chosen = context.wanted(replayed_.select(1, moe_index)).to(at::kLong);
  const bool is_recomputing = output_.defined();
  if (is_recomputing) return chosen;
  expert_load_[moe_index].index_add_(0, chosen.flatten(),
                                     at::ones({chosen.numel()}, expert_load_.options()));
  overruled_.add_(chosen.unsqueeze(2).ne(preferred.unsqueeze(1)).all(2).sum());
  return chosen;
}

void ForwardBackward::backward(at::Tensor output_gradient, const AfterUnit& after_unit) {
  INVARIANT(mode_ != ActivationMode::kNothing);
  at::Tensor gradient = std::move(output_gradient);
  for (int index = model_.layer_count() - 1; index >= 0; --index) {
    // A store of sharded weights must bring back the values that the layer's graph refers to.
    params_.prefetch_layer(index);
    if (index > 0) params_.prefetch_layer(index - 1);
    if (mode_ == ActivationMode::kActivations) {
      static_cast<void>(params_.gather_layer(index));
    } else {
      layers_[index].input = layers_[index].input.to(gradient.device(), /*non_blocking=*/true);
      compute(index, /*with_graph=*/true);
    }
    gradient = backward_through(index, gradient);
    after_unit(unit_of_layer(index));
  }
  if (const at::Tensor of_embedding = gradients_->gather_embedding(); of_embedding.defined()) {
    if (model_.padding_token)
      gradient.masked_fill_(tokens_.eq(*model_.padding_token).unsqueeze(1), 0);
    of_embedding.index_add_(0, tokens_, scale_embeddings(gradient).to(at::kFloat));
  }
  after_unit(0);
}

at::Tensor ForwardBackward::backward_through(int index, const at::Tensor& gradient) {
  const Layer layer = std::exchange(layers_[index], {});
  std::vector<at::Tensor> results{layer.output};
  std::vector<at::Tensor> result_gradients{gradient};
  for (std::size_t i = 0; i < layer.cache_gradients.size(); ++i) {
    if (!layer.cache_gradients[i].defined()) continue;
    results.push_back(layer.cache[i]);
    result_gradients.push_back(layer.cache_gradients[i].to(layer.cache[i].dtype()));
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
    Tensors& sums = prefix_->layers_[index].cache_gradients;
    sums.resize(layer.prefix_cache.size());
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const at::Tensor& share = layer.prefix_cache[i].grad();
      if (!share.defined()) continue;  // No span of this pass starts from the prefix's states.
      sums[i] = sums[i].defined() ? sums[i].add_(share) : share.to(at::kFloat);
    }
  }
  return layer.input.grad();
}

}  // namespace sluice
