#include "generation/remote/weight_disk_cache.h"

#include <fcntl.h>

#include "model/io/model_folder.h"
#include "runtime/base/errors.h"

namespace sluice {

WeightDiskCache::WeightDiskCache(Settings settings)
    : settings_(std::move(settings)),
      fetcher_(settings_.route, settings_.layout.size * bytes_of(settings_.type)) {}

// Each version has a folder of its own, since another host may have cached what a path once held.
// The folder has a hard link to the shared file, so that no actor removes the weights that another
// actor's server is reading.
CachedOnDisk WeightDiskCache::run(const CacheOnDiskJob& job) const {
  const std::string name =
      fmt::format("{:010}-{:010}", job.recovery.value, job.weights.version.value);
  const fs::path own = settings_.disk_cache / settings_.name;
  const fs::path shared = settings_.disk_cache / "shared";
  fs::remove_all(own);
  for (const fs::path& folder : {settings_.disk_cache, shared, own, own / name})
    fs::create_directory(folder);
  fs::copy_file(settings_.model_config, own / name / "config.json");

  const File lock(settings_.disk_cache / "lock", O_RDWR | O_CREAT);
  struct flock all{};
  all.l_type = F_WRLCK;
  if (::fcntl(lock.descriptor(), F_OFD_SETLKW, &all) != 0)
    throw_errno("lock " + settings_.disk_cache.string());
  for (const fs::path& file : fs::directory_iterator(shared)) {
    if (file.filename() < name) fs::remove(file);
  }
  if (!fs::exists(shared / name)) write(job.weights.bytes, shared / name);
  fs::create_hard_link(shared / name, own / name / kWeightsFile);
  return {job.weights.version, own / name};
}

void WeightDiskCache::write(const Frame& weights, const fs::path& file) const {
  const fs::path partial = settings_.disk_cache / "partial";
  const File output(partial, O_WRONLY | O_CREAT | O_TRUNC);
  for (const Frame& piece : to_safetensors(settings_.layout.tensors, weights, settings_.type, 0))
    output.write(piece.span());
  fs::rename(partial, file);
}

}  // namespace sluice
