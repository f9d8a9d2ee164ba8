#include "actors/door_protocol.h"

#include "runtime/codec.h"

namespace sluice {

template struct Codec<DoorMessage>;

}  // namespace sluice
