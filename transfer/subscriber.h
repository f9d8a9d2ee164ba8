#pragma once

#include "transfer/jobs.h"
#include "transfer/membership.h"
#include "transfer/route.h"

namespace sluice {

class StreamReader;

// A server's end of every transport. It never writes to weights that it has handed out.
class Subscriber {
 public:
  Subscriber(const Route& route, std::size_t bytes);
  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;
  ~Subscriber();

  Staged run(const FetchJob& job);
  Staged run(const ReceiveJob& job);
  [[nodiscard]] std::int64_t progress() const { return chunks_; }  // For other threads.

 private:
  std::optional<Frame> stream(const FetchJob& job);
  [[nodiscard]] bool copy_shared(const PublishedWeights& published, const Frame& name,
                                 char* to) const;

  Route route_;
  std::size_t bytes_;
  BufferPool pool_;
  Membership membership_;
  std::atomic<std::int64_t> chunks_ = 0;
  std::unique_ptr<StreamReader> reader_;
};

}  // namespace sluice
