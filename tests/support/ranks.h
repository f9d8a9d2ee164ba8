#pragma once

#include <ATen/ops/zeros.h>
#include <fcntl.h>

#include <future>
#include <ranges>

#include "model/io/model_folder.h"
#include "model/tensors/tensors.h"
#include "tests/support/policy.h"

namespace sluice {

using Shares = std::vector<std::vector<Group>>;  // By rank.

// Writes the policy's random weights to its folder, since LoRA adapts a model on the disk.
inline void use_lora(SmallPolicy& policy, int rank) {
  StartingModel& start = policy.settings.text.start;
  const Layout layout(start.spec);
  const at::Tensor flat = at::zeros({layout.size}, at::kFloat);
  StartingModel{start.spec, {"", Precision::kFloat32, Init::kRandom}}.trained()(layout.whole(),
                                                                                flat);
  const File file(policy.folder.path() / kWeightsFile, O_WRONLY | O_CREAT);
  for (const Frame& piece : to_safetensors(layout.tensors, Array<float>(to_vector<float>(flat)), 0))
    file.write(piece.span());
  start.folder = policy.folder.path();
  start.fingerprint = read_stored_model(start.folder, layout, "").fingerprint;
  start.options.init = Init::kPretrained;
  start.options.lora_rank = rank;
}

// Learner ranks on threads of their own, which exchange tensors over real sockets. On a device,
// rank n has GPU n.
class Ranks {
 public:
  Ranks(Trainer::Settings settings, int count, Step start = {})
      : settings_(std::move(settings)), step_(start), trainers_(count) {
    settings_.sharding.ranks = count;
    settings_.sharding.splits_weights &= count > 1;
    const auto loaded = on_each([&](int rank) {
      Trainer::Settings own = settings_;
      own.sharding.rank = rank;
      if (own.gpu) own.gpu = rank;
      trainers_[rank] = std::make_unique<Trainer>(own);
      return trainers_[rank]->run(LoadJob{start});
    });
    process_group_ = loaded[0].process_group;
  }

  // Returns rank 0's result. `minibatch_of` defaults to dealing the groups out in turn, each rank's
  // last first.
  Updated train(Shares shares, const std::function<int(const Group&)>& minibatch_of = {}) {
    shares.resize(trainers_.size());
    std::vector<std::vector<int>> minibatches;
    int dealt = 0;
    for (const std::vector<Group>& share : shares) {
      minibatches.emplace_back();
      for (const Group& group : share | std::views::reverse)
        minibatches.back().push_back(minibatch_of ? minibatch_of(group)
                                                  : dealt++ % settings_.optimizer.minibatches);
    }
    const Updated updated = on_each([&](int rank) {
      std::vector<Group>& share = shares[rank];
      for (; share.size() > 1; share.pop_back())
        trainers_[rank]->run(AccumulateJob{{share.back()}});
      const GroupRank place{process_group_, rank, settings_.sharding.ranks};
      return trainers_[rank]->run(UpdateJob{step_ + 1, share, place, {}, minibatches[rank]});
    })[0];
    if (updated.weights) step_ = step_ + 1;
    return updated;
  }

  // Commits a checkpoint, and returns its step.
  Step save() {
    const auto taken = on_each([&](int rank) { return trainers_[rank]->run(SnapshotJob{}); });
    RunningChecksums so_far;
    for (int part = 0; part < taken[0].parts; ++part) {
      for (std::size_t rank = 0; rank < trainers_.size(); ++rank)
        so_far = trainers_[rank]->run(WriteJob{taken[rank].snapshot, {1}, so_far}).so_far;
    }
    CheckpointStore(real_disk(), settings_.checkpoints)
        .commit({step_, {}, {}}, {1}, conclude(so_far));
    return step_;
  }

 private:
  template <class Work, class Result = std::invoke_result_t<Work, int>>
  std::vector<Result> on_each(const Work& work) {
    std::vector<std::future<Result>> running;
    running.reserve(trainers_.size());
    for (int rank = 0; rank < std::ssize(trainers_); ++rank) {
      running.push_back(std::async(std::launch::async, [&, rank] {
        if (settings_.gpu) gpu::backend().use(rank);
        return work(rank);
      }));
    }
    std::vector<Result> results;
    results.reserve(running.size());
    for (auto& each : running) results.push_back(each.get());
    return results;
  }

  Trainer::Settings settings_;
  Step step_;
  std::vector<std::unique_ptr<Trainer>> trainers_;
  std::string process_group_;
};

}  // namespace sluice
