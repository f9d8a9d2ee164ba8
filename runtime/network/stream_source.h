#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runtime/network/calls.h"

namespace sluice {

// Serves large, immutable blobs such as weights by name, on a thread of its own. Readers pull a few
// chunks at a time, so a slow reader delays no other. The blob that a reader is fetching, or
// fetched last, stays in memory. The reader can thus finish after the blob is withdrawn, and then
// needs only the changes in the next blob.
class StreamSource {
 public:
  // The lookup runs on the serving thread. It returns nothing if the blob is unknown or withdrawn.
  using Lookup = std::function<std::optional<Frame>(const std::string& name)>;

  // A reader is forgotten once it has missed a whole blob and been silent for over `timeout`.
  StreamSource(const Access& access, Lookup lookup, int value_bytes = 1,
               Duration timeout = std::chrono::seconds(10));

  [[nodiscard]] const std::string& address() const { return service_.address(); }

 private:
  struct Blob {
    Frame bytes;
    std::int64_t serial = 0;
    std::map<std::int64_t, std::string> checksums{};
    // The deltas, cached for other readers by base and chunk. An entry is empty where the delta
    // would be no shorter than the chunk.
    std::map<std::pair<std::int64_t, std::int64_t>, std::optional<Frame>> changes{};
  };
  struct Reader {
    std::shared_ptr<Blob> blob;
    std::shared_ptr<Blob> base;
    Instant heard;
  };

  Packet answer(const std::string& caller, const Packet& question);
  std::shared_ptr<Blob> held(const std::string& name);
  std::shared_ptr<Blob> open(const std::string& name, Instant now);
  std::optional<Frame> changes_in(Blob& blob, const Blob& base, std::int64_t index) const;

  Lookup lookup_;
  int value_bytes_;
  Duration timeout_;
  std::int64_t serials_ = 0;
  std::map<std::string, std::weak_ptr<Blob>> blobs_;
  std::map<std::string, Reader> readers_;
  Service service_;
};

}  // namespace sluice
