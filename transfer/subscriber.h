#pragma once

#include "runtime/wire/buffer_pool.h"
#include "transfer/fetcher.h"
#include "transfer/jobs.h"
#include "transfer/membership.h"
#include "transfer/route.h"

namespace sluice {

// A generation server's end of every weight transport. It never writes to weights that it has
// handed out.
class Subscriber {
 public:
  Subscriber(const Route& route, bool on_gpu, std::size_t bytes);

  Staged run(const FetchJob& job);
  Staged run(const ReceiveJob& job);
  // Other threads may call this.
  [[nodiscard]] std::int64_t progress() const { return fetcher_.progress(); }

 private:
  [[nodiscard]] bool copy_shared(const PublishedWeights& published, const Frame& ipc_handle,
                                 char* to) const;

  Route route_;
  bool on_gpu_;  // Whether the weights must end up on a GPU.
  std::size_t bytes_;
  BufferPool pool_;
  Membership membership_;
  Fetcher fetcher_;
};

}  // namespace sluice
