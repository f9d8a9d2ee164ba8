#pragma once

#include <array>
#include <map>
#include <optional>

#include "learner/parallel/shard.h"
#include "model/tensors/params.h"
#include "runtime/network/communicator.h"

// The parameter stores of ZeRO-3, in which each rank holds only its shard, and a unit (the
// embedding, a layer or the head) is whole only while it is in use. All ranks must make the same
// calls in the same order.
namespace sluice {

// A rank's shard of a flat buffer, with the process group that has the rest. The references must
// stay valid for as long as a store uses them.
struct ShardedBuffer {
  const Layout& layout;
  const Shard& shard;
  at::Tensor values;
  Communicator& process_group;

  [[nodiscard]] Work start_gather(int unit, const at::Tensor& whole) const;
  [[nodiscard]] at::Tensor gather(int unit) const;  // Returns a new tensor, once it is complete.
};

// Two buffers that the layers use in turn, so that one can be exchanged while the other is in use.
// A layer always has the same one, so its autograd graph stays valid while its values come and go.
class LayerSlots {
 public:
  LayerSlots(const Layout& layout, const at::TensorOptions& options);  // They start as zeros.

  [[nodiscard]] const at::Tensor& values(int layer) const { return values_[layer]; }
  [[nodiscard]] const LayerWeights& views(int layer) const { return views_[layer]; }

 private:
  std::vector<at::Tensor> values_;
  std::vector<LayerWeights> views_;
};

// Gathers weights. It keeps the last two layers, so make a new store after the weights change.
class ShardedParams final : public ParamStore {
 public:
  explicit ShardedParams(ShardedBuffer buffer);

  [[nodiscard]] at::Tensor gather_embedding() const override;
  [[nodiscard]] LayerWeights gather_layer(int layer) const override;
  [[nodiscard]] HeadWeights gather_head() const override;
  void prefetch_layer(int layer) const override;

 private:
  struct Fetch {
    int layer;
    Work work;
  };

  ShardedBuffer buffer_;
  LayerSlots slots_;
  mutable std::array<std::optional<Fetch>, 2> fetches_;  // What each slot holds, or soon will.
};

// Brings each unit of frozen weights from pinned host memory to a GPU when it is needed.
// `process_group` may be null unless the weights are sharded too.
class OffloadedParams final : public ParamStore {
 public:
  OffloadedParams(const Layout& layout, const Shard& shard, at::Tensor values, at::Device device,
                  Communicator* process_group)
      : layout_(layout),
        shard_(shard),
        values_(std::move(values)),
        device_(device),
        process_group_(process_group) {}

  [[nodiscard]] at::Tensor gather_embedding() const override;
  [[nodiscard]] LayerWeights gather_layer(int layer) const override;
  [[nodiscard]] HeadWeights gather_head() const override;

 private:
  [[nodiscard]] at::Tensor gather(int unit) const;

  const Layout& layout_;
  const Shard& shard_;
  at::Tensor values_;
  at::Device device_;
  Communicator* process_group_;
};

// Provides zeros for a backward pass to add a unit's gradient to, and then sums that over the ranks
// and adds it to their shards.
class ShardedGradient final : public ParamStore {
 public:
  explicit ShardedGradient(ShardedBuffer buffer);

  [[nodiscard]] at::Tensor gather_embedding() const override;
  [[nodiscard]] LayerWeights gather_layer(int layer) const override { return slots_.views(layer); }
  [[nodiscard]] HeadWeights gather_head() const override;

  // Call this as a backward pass leaves each unit, from the head down. A layer is summed while the
  // next is computed, and the shard is complete after the call for the embedding.
  void reduce_scatter(int unit);

 private:
  struct Reduction {
    int unit;
    at::Tensor values;
    Work work;
  };

  [[nodiscard]] at::Tensor zeros_for(int unit) const;
  void start(int unit, const at::Tensor& values);
  void finish();

  ShardedBuffer buffer_;
  LayerSlots slots_;
  mutable std::map<int, at::Tensor> ends_;  // The gradients of the embedding and the head, by unit.
  std::optional<Reduction> running_;
};

}  // namespace sluice
