#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "model/layers/forward_context.h"
#include "model/spec/model_spec.h"
#include "model/spec/token_batch.h"
#include "model/tensors/params.h"

namespace sluice {

// What a forward pass reads of its batch, on the device.
struct DecoderInputs {
  static DecoderInputs upload(const ModelSpec& model, const TokenBatch& batch,
                              const std::vector<std::int64_t>& rows, at::Device device);

  at::Tensor tokens;
  at::Tensor rows;  // The indices of the tokens whose results are wanted, or undefined for all.
  RotaryEmbeddings rope;
};

// Runs one batch forward through a model. This is the only definition of the policy: the generation
// server and the learner both derive from this class, and differ in where they keep keys, values,
// recurrent states and activations.
class DecoderPass {
 public:
  // The model and the parameters must outlive this object.
  DecoderPass(const ModelSpec& model, const ParamStore& params, DecoderInputs inputs,
              const TensorParallelRank& rank = {});
  DecoderPass(DecoderPass&&) = default;
  virtual ~DecoderPass() = default;

  at::Tensor forward();  // Returns the last layer's output, [rows, hidden].

 protected:
  // Returns the cache into which this layer writes its keys and values, if there is one.
  [[nodiscard]] virtual std::optional<KvCache> kv_cache(int /*layer*/) const { return {}; }
  // Attends to that cache, or else to the batch's own keys and values. The shapes are `Attend`'s.
  virtual at::Tensor attend(int layer, const at::Tensor& queries, const at::Tensor& keys,
                            const at::Tensor& values) = 0;
  // Runs a DeltaNet layer's recurrence from its stored states, and stores the new ones.
  virtual at::Tensor recur(int layer, const DeltaInputs& inputs) = 0;
  // Returns the experts to use in this layer, given those that its router prefers. Both are [rows,
  // top_k], for the rows that `context` wants.
  virtual at::Tensor choose_experts(int layer, const at::Tensor& preferred,
                                    const ForwardContext& context) = 0;
  // `forward` calls this for each layer in turn. An override must call `apply_layer` too.
  virtual at::Tensor run_layer(int layer, const at::Tensor& input);
  // A backward pass through the result adds the matrices' gradients to `grads`, unless `grads` is
  // empty.
  at::Tensor apply_layer(int layer, const LayerWeights& weights, const at::Tensor& input,
                         const LayerWeights& grads = {});

  // Multiplies by the model's embedding scale, which is also that product's backward pass.
  [[nodiscard]] at::Tensor scale_embeddings(const at::Tensor& rows) const;

  const ModelSpec& model_;
  const ParamStore& params_;
  at::Tensor tokens_;

 private:
  at::Tensor rows_;
  RotaryEmbeddings rope_;
  TensorParallelRank rank_;
};

// Applies the norm that follows the last layer, and the model's logit scale.
at::Tensor final_norm(const ModelSpec& model, const at::Tensor& hidden, const at::Tensor& weight);

// Turns the final norm's output into logits [tokens, vocabulary], in float32 and without a
// gradient.
at::Tensor logits_of(const ModelSpec& model, const at::Tensor& normed, const HeadWeights& head);

// Returns the derivative of each logit with respect to its value before the model's logit cap, or
// an undefined tensor if the model has no cap.
at::Tensor slopes_of_cap(const ModelSpec& model, const at::Tensor& logits);

}  // namespace sluice
