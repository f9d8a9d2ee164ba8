// Implements the three ways in which a server holds the weights: in two buffers, in one buffer that
// each version overwrites, and in the learner's own memory.

#include "generation/engine/served_weights.h"

#include "model/spec/tensor_parallel.h"
#include "model/tensors/flat_zeros.h"
#include "model/tensors/split_weights.h"
#include "model/tensors/tensors.h"
#include "runtime/wire/buffer_pool.h"

namespace sluice {
namespace {

SharedParams params_in(const Layout& layout, const at::Tensor& flat) {
  return std::make_shared<ReplicatedParams>(layout, flat);
}

// One version is served while the next arrives. On a GPU both buffers are allocated at once, before
// LibTorch's cache can grow into their room.
class DoubleBuffered final : public ServedWeights {
 public:
  DoubleBuffered(const StartingModel& start, const at::TensorOptions& options)
      : layout_(start.trained_layout()),
        options_(options),
        bytes_(layout_.size * options.dtype().itemsize()),
        pool_(options.device().is_cpu()
                  ? host_pool_of(bytes_)
                  : BufferPool([bytes = bytes_] { return gpu::backend().allocate(bytes); }, 2)) {
    if (!start.options.lora_rank) return;
    const Layout layout(start.spec);
    const at::Tensor flat = flat_zeros(layout.size, options);
    start.stored()(layout.whole(), flat);
    frozen_ = params_in(layout, flat);
  }

  // On a CPU the learner's shared memory itself is served, so that all servers share one copy.
  Staged fetch(const FetchJob& job, Subscriber& subscriber) override {
    Staged fetched = subscriber.fetch(job);
    if (!fetched.weights || options_.device().is_cpu()) return fetched;
    INVARIANT(fetched.weights->bytes.span().size() == bytes_);
    const BufferPool::Buffer buffer = pool_.borrow();
    gpu::backend().copy(fetched.weights->bytes.span(), buffer.get());
    fetched.weights->bytes = {{buffer.get(), bytes_}, buffer};
    return fetched;
  }

  Frame receive(const ReceiveJob& job, Subscriber& subscriber) override {
    const BufferPool::Buffer buffer = pool_.borrow();
    subscriber.receive(job, {buffer.get(), bytes_});
    return {{buffer.get(), bytes_}, buffer};
  }

  std::vector<SharedParams> swap(const Frame& staged) override {
    return {on_top_of(frozen_, params_in(layout_, tensor_over(staged, options_)))};
  }

 private:
  Layout layout_;
  at::TensorOptions options_;
  std::size_t bytes_;
  BufferPool pool_;
  SharedParams frozen_;
};

// Each tensor-parallel rank has one buffer. A broadcast overwrites it as it goes, and fetched
// weights are copied into it by the swap.
class InPlace final : public ServedWeights {
 public:
  InPlace(const StartingModel& start, TensorParallelGroup& ranks)
      : ranks_(ranks), trained_(start.spec, start.options.lora_config(), ranks) {
    std::optional<Buffers> frozen;
    if (start.options.lora_rank)
      overwrite(frozen.emplace(start.spec, std::nullopt, ranks), start.stored());
    for (int rank = 0; rank < ranks.size(); ++rank)
      params_.push_back(on_top_of(frozen ? frozen->params(rank) : nullptr, trained_.params(rank)));
  }

  Frame receive(const ReceiveJob& job, Subscriber& subscriber) override {
    if (ranks_.size() == 1) {
      subscriber.receive(job, memory_of<char>(trained_.flat[0]));
    } else {
      overwrite(trained_, [&](Slice /*unit*/, const at::Tensor& values) {
        subscriber.receive_unit(job, memory_of<char>(values));
      });
    }
    return {};
  }

  std::vector<SharedParams> swap(const Frame& staged) override {
    if (staged.size() == 0) return params_;
    const at::Tensor fetched = tensor_over(staged, ranks_.options_of(0).device(at::kCPU));
    INVARIANT(fetched.numel() == trained_.whole.size);
    overwrite(trained_, [&](Slice slice, const at::Tensor& values) {
      values.copy_(part_of(fetched, slice));
    });
    return params_;
  }

 private:
  struct Buffers {
    Buffers(const ModelSpec& model, const std::optional<LoraConfig>& lora,
            const TensorParallelGroup& ranks)
        : whole(model, lora), of_rank(split_model(model, ranks.size()), lora) {
      for (int rank = 0; rank < ranks.size(); ++rank)
        flat.push_back(flat_zeros(of_rank.size, ranks.options_of(rank)));
    }
    [[nodiscard]] SharedParams params(int rank) const { return params_in(of_rank, flat[rank]); }

    Layout whole;
    Layout of_rank;
    std::vector<at::Tensor> flat;
  };

  // Rank 0 reads one unit at a time, and passes it on to the other ranks.
  void overwrite(const Buffers& buffers, const WeightReader& read) {
    if (ranks_.size() == 1) return read(buffers.whole.whole(), buffers.flat[0]);
    for (int unit = 0; unit < std::ssize(buffers.whole.units); ++unit) {
      const Slice slice = buffers.whole.units[unit].slice;
      if (slice.size() == 0) continue;
      const at::Tensor first = at::empty({slice.size()}, ranks_.options_of(0));
      read(slice, first);
      ranks_.run([&](const TensorParallelRank& rank) {
        const at::Tensor values =
            rank.index == 0 ? first : at::empty({slice.size()}, ranks_.options_of(rank.index));
        rank.process_group->broadcast(memory_of<char>(values), 0);
        rank.process_group->wait();
        WeightSplit{buffers.whole, buffers.of_rank, rank.index, rank.count}.copy_unit(
            unit, values, buffers.flat[rank.index]);
      });
    }
  }

  TensorParallelGroup& ranks_;
  Buffers trained_;
  std::vector<SharedParams> params_;
};

// In the learner's memory, a frozen model follows the trained weights.
class LearnersOwn final : public ServedWeights {
 public:
  LearnersOwn(const StartingModel& start, const at::TensorOptions& options)
      : layout_(start.trained_layout()), options_(options) {
    if (start.options.lora_rank) frozen_.emplace(start.spec);
  }

  Frame receive(const ReceiveJob& job, Subscriber& /*subscriber*/) override {
    const std::int64_t values = layout_.size + (frozen_ ? frozen_->size : 0);
    return Subscriber::map(job, values * options_.dtype().itemsize());
  }

  std::vector<SharedParams> swap(const Frame& staged) override {
    const at::Tensor all = tensor_over(staged, options_);
    return {on_top_of(frozen_ ? params_in(*frozen_, all.slice(0, layout_.size)) : nullptr,
                      params_in(layout_, part_of(all, layout_.whole())))};
  }

 private:
  Layout layout_;
  std::optional<Layout> frozen_;
  at::TensorOptions options_;
};

}  // namespace

std::unique_ptr<ServedWeights> make_served_weights(const StartingModel& start,
                                                   const ServingOptions& serving,
                                                   TensorParallelGroup& ranks) {
  if (serving.takes_turns()) return std::make_unique<LearnersOwn>(start, ranks.options_of(0));
  if (serving.updates_in_place()) return std::make_unique<InPlace>(start, ranks);
  return std::make_unique<DoubleBuffered>(start, ranks.options_of(0));
}

}  // namespace sluice
