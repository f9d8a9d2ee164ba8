// The strict device computes on the CPU, and is as unforgiving as CUDA. This file is its side of
// gpu/gpu.h, and the library's one entry. docs/contributing.md says what it can and cannot find.

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <new>

#include "gpu/gpu.h"
#include "runtime/base/errors.h"
#include "runtime/os/files.h"
#include "tests/strict/card.h"
#include "tests/strict/collectives.h"
#include "tests/strict/graphs.h"
#include "tests/strict/kernels.h"
#include "tests/strict/tensors.h"

namespace sluice::strict {
namespace {

// What another process needs to open an allocation.
struct IpcHandle {
  pid_t process;
  int descriptor;
  int card;
};

char* map_to_current_card(const File& file) {
  void* start =
      ::mmap(nullptr, file.size(), PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (start == MAP_FAILED) throw_errno("map the strict device's memory");
  return static_cast<char*>(device_address(start, current_card()));
}

void unmap(char* address, std::size_t bytes) {
  note_freed(host_address(address), bytes);
  ::munmap(host_address(address), bytes);
}

class StrictBackend final : public gpu::Backend, public Counter {
 public:
  gpu::Survey survey() override {
    check_settings();
    return {std::vector(card_count(),
                        gpu::DeviceProperties{name_of(0), capability_of(0), card_bytes()})};
  }
  std::string name_of(int /*index*/) override { return "the strict device"; }
  int capability_of(int /*index*/) override { return 90; }
  gpu::Versions versions() override { return {"emulated", "emulated", "emulated"}; }
  void use(int index) override { use_card(index); }
  void load_libtorch() override { register_device(); }
  std::string device_type() override { return kDeviceName; }
  Counts counts() override { return counts_so_far(); }

  std::shared_ptr<char> allocate(std::size_t bytes) override {
    const int card = current_card();
    if (!take_bytes(card, bytes)) throw std::bad_alloc();
    bytes_allocated_.at(card) += bytes;
    File file = File::in_memory("sluice-strict");
    if (::ftruncate(file.descriptor(), bytes) != 0) throw_errno("size the strict device's memory");
    char* start = map_to_current_card(file);
    poison(host_address(start), bytes);
    const std::scoped_lock lock(mutex_);
    files_.emplace(start, std::move(file));
    return {start, [this, bytes, card](char* address) {
              const std::scoped_lock freeing(mutex_);
              files_.erase(address);
              unmap(address, bytes);
              return_bytes(card, bytes);
            }};
  }

  std::size_t bytes_allocated(int index) override { return bytes_allocated_.at(index); }

  std::size_t free_bytes() override { return bytes_left(current_card()); }

  std::shared_ptr<char> allocate_pinned(std::size_t bytes) override {
    count(&Counts::pinned_allocations);
    return {static_cast<char*>(strict::allocate_pinned(bytes)), free_pinned};
  }

  void copy(std::span<const char> from, char* to) override {
    count_copy(from.data(), to, std::ssize(from), /*queued=*/false);
    std::memcpy(host_address(to), host_address(from.data()), from.size());
  }

  std::vector<char> share(char* start) override {
    const std::scoped_lock lock(mutex_);
    const auto found = files_.find(start);
    if (found == files_.end()) throw std::runtime_error("cannot share memory: invalid argument");
    const IpcHandle handle{::getpid(), found->second.descriptor(), card_of(start).value_or(0)};
    const auto* bytes = reinterpret_cast<const char*>(&handle);
    return {bytes, bytes + sizeof handle};
  }

  std::shared_ptr<char> open_shared(std::span<const char> name) override {
    IpcHandle handle{};
    INVARIANT(name.size() == sizeof handle);
    std::memcpy(&handle, name.data(), sizeof handle);
    if (handle.process == ::getpid() || handle.card != current_card())
      throw std::runtime_error("cannot open shared memory: it is for another process on its GPU");
    const File file(fmt::format("/proc/{}/fd/{}", handle.process, handle.descriptor), O_RDWR);
    return {map_to_current_card(file),
            [bytes = file.size()](char* address) { unmap(address, bytes); }};
  }

  void run_rows(const kernels::RowKernel& kernel, kernels::Extent extent) override {
    emulate(kernel, extent);
  }
  void attend(const gpu::DecodeProblem& problem, bool bfloat16) override {
    emulate(problem, bfloat16);
  }
  std::unique_ptr<gpu::GraphPool> new_graph_pool() override { return strict::new_graph_pool(); }

  std::string new_nccl_group() override { return new_process_group(); }
  std::unique_ptr<Communicator> join_nccl_group(const GroupRank& group_rank,
                                                const CollectiveTimeout& timeout) override {
    return join_process_group(group_rank, timeout);
  }

 private:
  std::array<std::atomic<std::size_t>, kMaxCards> bytes_allocated_{};
  std::mutex mutex_;
  std::map<char*, File> files_;  // Of what `allocate` gave.
};

}  // namespace
}  // namespace sluice::strict

extern "C" [[gnu::visibility("default")]] sluice::gpu::Backend* sluice_gpu_backend() {
  static auto* const backend = new sluice::strict::StrictBackend;  // It outlasts all that it gave.
  return backend;
}
