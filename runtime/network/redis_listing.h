#pragma once

#include <memory>
#include <string>

#include "runtime/network/discovery.h"

namespace sluice {

// Returns a discovery entry, which holds a trial's address, under `key` in Redis. Any password
// comes from SLUICE_REDIS_PASSWORD, since configs are stored and shown. Throws UserError.
std::unique_ptr<DiscoveryStore> listing_in_redis(const std::string& url, std::string key);

}  // namespace sluice
