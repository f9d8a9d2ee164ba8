#pragma once

#include <functional>
#include <list>
#include <string>

#include "actors/supervisor/supervisor.h"
#include "cli/launcher/prepare.h"
#include "runtime/network/discovery.h"
#include "runtime/network/stream_source.h"

namespace sluice {

// A running trial's only published address, at which agents join to offer their hosts, and at which
// commands such as `sluice scale` are received.
class ControlEndpoint {
 public:
  // A callback that saves the settings for a later resume.
  using Store = std::function<void(const Config&)>;

  ControlEndpoint(const Prepared& prepared, const TrialFolder& folder, Store store);

  [[nodiscard]] std::string address() const;  // Returns the address as `--join` takes it.
  [[nodiscard]] int descriptor() const { return responder_.descriptor(); }
  void serve(Supervisor& supervisor, Reporter& reporter, Instant now, Outbox& out);

 private:
  [[nodiscard]] std::optional<Frame> read_staged_file(const std::string& name) const;
  std::string apply(const Change& change, Supervisor& supervisor, Instant now, Outbox& out);

  const Prepared& prepared_;
  Store store_;
  Config stored_;
  Network network_;
  Responder responder_;
  JoinInfo join_info_;
  StreamSource staged_files_;
  std::list<Registration> announcements_;
};

}  // namespace sluice
