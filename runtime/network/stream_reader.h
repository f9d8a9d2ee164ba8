#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "runtime/network/calls.h"

namespace sluice {

// Fetches named blobs, such as weights, from a StreamSource, bit for bit. The reader keeps the last
// blob as a base, so that only the changes in the next blob need to be sent.
class StreamReader {
 public:
  using Allocate = std::function<std::shared_ptr<char>(std::size_t)>;
  struct Fetched {
    Frame bytes;
    std::int64_t bytes_received = 0;  // The total size of the replies, including their headers.
  };

  // `deadline` applies to each chunk. The reader reconnects if the connection breaks.
  StreamReader(const Access& access, Duration deadline, Allocate allocate,
               std::function<void()> on_chunk = {});

  // Returns nothing if the source has no such blob. Throws NoAnswer.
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
