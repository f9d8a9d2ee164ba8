#include "actors/protocol/door_protocol.h"

#include "runtime/wire/codec.h"

namespace sluice {

template struct Codec<DoorMessage>;

}  // namespace sluice
