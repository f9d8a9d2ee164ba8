// Implements the GPU backend of a build without CUDA, whose survey finds no GPU.

#include "gpu/gpu.h"
#include "runtime/base/errors.h"

namespace sluice::gpu {
namespace {

constexpr auto kWhy =
    "this Sluice was built without CUDA. Install the CUDA Toolkit, so that nvcc is on the PATH, "
    "and build again";

[[noreturn]] void absent() { throw UserError("there is no GPU: {}", kWhy); }

class Absent final : public Backend {
 public:
  Survey survey() override { return {{}, kWhy}; }
  std::string name_of(int /*index*/) override { absent(); }
  int capability_of(int /*index*/) override { absent(); }
  Versions versions() override { return {}; }
  void use(int /*index*/) override { absent(); }
  void load_libtorch() override { absent(); }
  std::string device_type() override { absent(); }
  std::shared_ptr<char> allocate(std::size_t /*bytes*/) override { absent(); }
  std::size_t bytes_allocated(int /*index*/) override { absent(); }
  std::size_t free_bytes() override { absent(); }
  std::shared_ptr<char> allocate_pinned(std::size_t /*bytes*/) override { absent(); }
  void copy(std::span<const char> /*from*/, char* /*to*/) override { absent(); }
  std::vector<char> share(char* /*start*/) override { absent(); }
  std::shared_ptr<char> open_shared(std::span<const char> /*name*/) override { absent(); }
  void run_rows(const kernels::RowKernel& /*kernel*/, kernels::Extent /*extent*/) override {
    absent();
  }
  void attend(const DecodeProblem& /*problem*/, bool /*bfloat16*/) override { absent(); }
  std::unique_ptr<GraphPool> new_graph_pool() override { absent(); }
  std::string new_nccl_group() override { absent(); }
  std::unique_ptr<Communicator> join_nccl_group(const GroupRank& /*group_rank*/,
                                                const CollectiveTimeout& /*timeout*/) override {
    absent();
  }
};

}  // namespace

Backend& built_in_backend() {
  static Absent none;
  return none;
}

}  // namespace sluice::gpu
