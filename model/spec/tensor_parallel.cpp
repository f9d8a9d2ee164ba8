#include "model/spec/tensor_parallel.h"

#include "runtime/base/errors.h"

namespace sluice {
namespace {

struct Splitter {
  int ranks;

  void divide(std::int64_t& count, const char* what) const {
    if (count % ranks != 0) {
      throw UserError("generation.tensor_parallel is {}, which does not divide the model's {} {}",
                      ranks, count, what);
    }
    count /= ranks;
  }

  void operator()(AttentionSpec& spec) const {
    divide(spec.heads, "attention heads");
    if (ranks % spec.kv_heads == 0) spec.kv_heads = ranks;
    divide(spec.kv_heads, "KV heads");
  }
  void operator()(DeltaNetSpec& spec) const {
    divide(spec.key_heads, "DeltaNet key heads");
    divide(spec.value_heads, "DeltaNet value heads");
  }
  void operator()(MlpSpec& spec) const { divide(spec.intermediate, "MLP neurons"); }
  void operator()(MoeSpec& spec) const {
    divide(spec.intermediate, "neurons in each expert");
    divide(spec.shared_intermediate, "neurons in the shared expert");
  }
};

}  // namespace

ModelSpec split_model(ModelSpec model, int ranks) {
  for (LayerSpec& layer : model.layers) {
    std::visit(Splitter{ranks}, layer.mixer);
    std::visit(Splitter{ranks}, layer.ffn);
  }
  return model;
}

}  // namespace sluice
