#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/os/disk.h"
#include "tests/sim/rng.h"

namespace sluice::sim {

// Throwing this ends the running simulated process at once. No handler in Sluice catches it.
struct Crash {};

// A simulated disk that promises no more than POSIX does. After a power cut, unsynced bytes may be
// truncated or zeroed, and each unsynced change to a folder may or may not have happened.
class SimDisk final : public Disk {
 public:
  explicit SimDisk(Rng& rng) : rng_(rng) {}

  [[nodiscard]] bool exists(const fs::path& path) const override { return find(path) != nullptr; }
  [[nodiscard]] std::vector<std::string> list(const fs::path& folder) const override;
  void read(const fs::path& file, const Reader& reader) const override;
  void make_folder(const fs::path& folder) override;
  void append(const fs::path& file, std::span<const char> bytes) override;
  void truncate(const fs::path& file, std::int64_t size) override;
  void rename(const fs::path& from, const fs::path& to) override;
  void remove(const fs::path& path) override;
  void sync(const fs::path& path) override;

  // Makes the disk throw Crash at the writer after `writes` more writes.
  void crash_after(std::optional<int> writes) { fuse_ = writes; }
  void set_full(bool full) { full_ = full; }
  void cut_power();

  void spoil(const fs::path& file);  // Corrupts a file without Sluice's knowledge.
  [[nodiscard]] bool has_spoiled(const fs::path& folder) const;
  // Restores every spoiled file.
  void repair();

  // Returns whether a folder was renamed or the power was cut since the last call.
  bool take_news() { return std::exchange(news_, false); }

 private:
  struct Node;
  using Entries = std::map<std::string, std::shared_ptr<Node>>;
  struct Change {  // A change to a folder's entries. A rename has both names.
    std::string removed;
    std::string added{};
    std::shared_ptr<Node> node{};
    void apply(Entries& entries) const;
  };
  struct Node {
    std::string bytes;
    std::string synced_bytes;
    std::optional<std::string> unspoiled;
    Entries entries;
    Entries synced_entries;
    std::vector<Change> changes;
  };

  [[nodiscard]] std::shared_ptr<Node> find(const fs::path& path) const;
  [[nodiscard]] Node& at(const fs::path& path) const;
  void change(const fs::path& folder, const Change& change);
  void burn_fuse();
  void check_room(const fs::path& path) const;
  void lose_unsynced(Node& node);

  Rng& rng_;
  std::shared_ptr<Node> root_ = std::make_shared<Node>();
  std::vector<std::shared_ptr<Node>> spoiled_;
  // The number of writes that are left before a Crash.
  std::optional<int> fuse_;
  bool full_ = false;
  bool news_ = false;
};

}  // namespace sluice::sim
