#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runtime/network/calls.h"

namespace sluice {

// Serves large, unchanging blobs by name, on a thread of its own. Readers pull a few chunks at a
// time, so a slow one delays no other. What a reader is fetching, or fetched last, stays in memory:
// it can finish although the blob is withdrawn, and then needs only the changes to the next.
class StreamSource {
 public:
  // Called on that thread. Empty if there is no such blob, or no longer.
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
    // By base and chunk, for the other readers. Empty where the whole chunk is shorter.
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
