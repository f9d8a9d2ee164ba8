#include "actors/protocol/endpoint_protocol.h"

#include "runtime/wire/codec.h"

namespace sluice {

template struct Codec<EndpointMessage>;

}  // namespace sluice
