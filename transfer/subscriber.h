#pragma once

#include <span>
#include <vector>

#include "transfer/fetcher.h"
#include "transfer/jobs.h"
#include "transfer/membership.h"
#include "transfer/route.h"

namespace sluice {

// A generation server's end of every weight transport. The caller decides where the weights go.
class Subscriber {
 public:
  // `unit_bytes` are the sizes of the pieces in which the learner broadcasts.
  Subscriber(const Route& route, bool on_gpu, std::vector<std::size_t> unit_bytes);

  Staged fetch(const FetchJob& job) { return fetcher_.run(job); }  // The result is on the host.
  // Other threads may call this.
  [[nodiscard]] std::int64_t progress() const { return fetcher_.progress(); }

  // These methods take part in a broadcast, and throw CollectiveFailed. Use one of them: `receive`
  // takes all the weights, and `receive_unit` takes the next unit of a broadcast by NCCL or ZeroMQ.
  // With CUDA IPC, `map` returns the learner's own memory without a copy.
  void receive(const ReceiveJob& job, std::span<char> weights);
  void receive_unit(const ReceiveJob& job, std::span<char> unit);
  [[nodiscard]] static Frame map(const ReceiveJob& job, std::size_t bytes);

 private:
  Transport transport_;
  std::vector<std::size_t> unit_bytes_;
  Membership membership_;
  Fetcher fetcher_;
};

}  // namespace sluice
