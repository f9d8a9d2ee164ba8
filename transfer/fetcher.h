#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "transfer/jobs.h"
#include "transfer/route.h"

namespace sluice {

class StreamReader;

// Fetches published weights into this host's memory. It maps the learner's shared memory on the
// same host, and otherwise reads the weights over the network stream.
class Fetcher {
 public:
  Fetcher(Route route, std::size_t bytes);
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;
  ~Fetcher();

  Staged run(const FetchJob& job);
  [[nodiscard]] std::int64_t progress() const { return chunks_; }  // Other threads may call this.

 private:
  std::optional<Frame> stream(const FetchJob& job);

  Route route_;
  std::size_t bytes_;
  std::atomic<std::int64_t> chunks_ = 0;
  std::unique_ptr<StreamReader> reader_;
};

}  // namespace sluice
