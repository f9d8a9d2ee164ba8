#include "actors/protocol/protocol.h"
#include "runtime/base/errors.h"
#include "tests/fuzz/target.h"

namespace sluice::fuzz {

void read(std::string_view input) {
  using Wire = Codec<Message>;
  Packet packet;
  for (const std::string_view part : parts_of(input)) {
    packet.emplace_back(std::vector(part.begin(), part.end()));
  }
  Envelope<Message> envelope;
  try {
    envelope = Wire::decode(packet);
  } catch (const MalformedMessage&) {
    return;
  }
  INVARIANT(Wire::decode(Wire::encode(envelope)).message.index() == envelope.message.index());
  if (const auto* ready = std::get_if<GroupReady>(&envelope.message)) {
    const VersionRange versions = version_range(ready->group);
    INVARIANT(versions.oldest <= versions.newest);
  }
}

}  // namespace sluice::fuzz
