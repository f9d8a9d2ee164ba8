#pragma once

#include "generation/engine/tensor_parallel_group.h"
#include "generation/serving_options.h"
#include "model/io/starting_model.h"
#include "transfer/subscriber.h"

namespace sluice {

// The weights that a generation server computes from, and the memory into which the next version
// arrives. The transfers run on another thread than `swap`. The actor sees to it that no step runs
// while the served weights are being overwritten.
class ServedWeights {
 public:
  virtual ~ServedWeights() = default;

  virtual Staged fetch(const FetchJob& job, Subscriber& subscriber) {
    return subscriber.fetch(job);
  }
  virtual Frame receive(const ReceiveJob& job,
                        Subscriber& subscriber) = 0;  // Throws CollectiveFailed.
  // Takes the result of a transfer, and returns each tensor-parallel rank's parameters.
  virtual std::vector<SharedParams> swap(const Frame& staged) = 0;
};

// With LoRA, this also loads the frozen model. `ranks` must outlive the result.
std::unique_ptr<ServedWeights> make_served_weights(const StartingModel& start,
                                                   const ServingOptions& serving,
                                                   TensorParallelGroup& ranks);

}  // namespace sluice
