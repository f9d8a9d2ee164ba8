#pragma once

#include <memory>
#include <string>

#include "runtime/network/discovery.h"

namespace sluice {

// A password comes from SLUICE_REDIS_PASSWORD, since a config is stored and shown. Throws
// UserError.
std::unique_ptr<Listing> listing_in_redis(const std::string& url, std::string key);

}  // namespace sluice
