// Implements service discovery through a file, and the thread that keeps a listing renewed. A
// trial's listing is the one entry that maps its name to its launcher's address, and a
// DiscoveryStore reads and writes one listing.

#include "runtime/network/discovery.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <fstream>
#include <utility>

#include "runtime/network/redis_listing.h"

namespace sluice {
namespace {

class FileListing final : public DiscoveryStore {
 public:
  FileListing(fs::path file, bool makes_folders)
      : file_(std::move(file)), makes_folders_(makes_folders) {}

  void renew(const std::string& address) override {
    if (makes_folders_) fs::create_directories(file_.parent_path());
    replace_file(file_, address + "\n");
  }
  void withdraw() override { fs::remove(file_); }

  std::optional<std::string> look_up() override {
    std::string address;
    std::error_code gone;
    if (!(std::ifstream(file_) >> address)) return std::nullopt;
    const auto written = fs::last_write_time(file_, gone);
    if (gone || written < fs::file_time_type::clock::now() - kLifetime) return std::nullopt;
    return address;
  }

 private:
  fs::path file_;
  bool makes_folders_;
};

}  // namespace

std::unique_ptr<DiscoveryStore> listing_in_file(fs::path file) {
  return std::make_unique<FileListing>(std::move(file), /*makes_folders=*/false);
}

std::unique_ptr<DiscoveryStore> listing_in(const std::string& store, const std::string& trial) {
  if (store.find("://") != std::string::npos) return listing_in_redis(store, "sluice:" + trial);
  return std::make_unique<FileListing>(fs::path(store) / trial / "address", /*makes_folders=*/true);
}

Registration::Registration(std::unique_ptr<DiscoveryStore> listing, const std::string& address) {
  listing->renew(address);
  thread_ = std::jthread([listing = std::move(listing), address](const std::stop_token& stop) {
    for (bool last = false, failing = false; !last;) {
      last = is_requested_within(kMaxReportAge, stop);
      try {
        last ? listing->withdraw() : listing->renew(address);
        if (std::exchange(failing, false)) spdlog::info("discovery works again");
      } catch (const std::runtime_error& error) {
        if (!std::exchange(failing, true)) spdlog::warn("discovery: {}", error.what());
      }
    }
  });
}

}  // namespace sluice
