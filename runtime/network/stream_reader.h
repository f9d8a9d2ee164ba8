#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "runtime/network/calls.h"

namespace sluice {

// Fetches blobs from a StreamSource, bit for bit. It keeps the last, as the base for the next.
class StreamReader {
 public:
  using Allocate = std::function<std::shared_ptr<char>(std::size_t)>;
  struct Fetched {
    Frame bytes;
    std::int64_t bytes_received = 0;  // Of answers, with their headers.
  };

  // `deadline` is for each chunk. A connection that breaks is made again.
  StreamReader(const Access& access, Duration deadline, Allocate allocate,
               std::function<void()> on_chunk = {});

  // Empty if the source has no such blob. Throws NoAnswer.
  std::optional<Fetched> fetch(const std::string& address, const std::string& name,
                               const std::stop_token& stop = {});

 private:
  std::optional<Fetched> attempt(Caller& caller, const std::string& name,
                                 const std::stop_token& stop);

  Network network_;
  Duration deadline_;
  Allocate allocate_;
  std::function<void()> on_chunk_;
  std::unique_ptr<Caller> caller_;
  std::string base_name_;
  Frame base_;
};

}  // namespace sluice
