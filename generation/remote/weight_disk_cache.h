#pragma once

#include <string>

#include "generation/jobs.h"
#include "model/io/safetensors.h"
#include "runtime/actor/engine_traits.h"
#include "transfer/fetcher.h"

namespace sluice {

// Writes each version of the weights to disk, for an SGLang server to load. All remote generation
// actors share the cache folder, and the first actor to need a version writes it for them all.
class WeightDiskCache {
 public:
  static constexpr EngineTraits kTraits{.counts_transfer = true};

  struct Settings {
    fs::path disk_cache;
    std::string name;  // The name of this remote generation actor.
    fs::path model_config;
    Layout layout;
    StoredType type = StoredType::kFloat32;
    Route route{};
  };

  explicit WeightDiskCache(Settings settings);

  Staged run(const FetchJob& job) { return fetcher_.run(job); }
  // The returned folder exists until the next such job.
  [[nodiscard]] CachedOnDisk run(const CacheOnDiskJob& job) const;
  [[nodiscard]] std::int64_t transfer_progress() const { return fetcher_.progress(); }

 private:
  void write(const Frame& weights, const fs::path& file) const;

  Settings settings_;
  Fetcher fetcher_;
};

}  // namespace sluice
