#include "gpu/gpu.h"
#include "runtime/errors.h"

namespace sluice::gpu {
namespace {

constexpr auto kWhy =
    "this Sluice was built without CUDA. Install the CUDA Toolkit, so that nvcc is on the PATH, "
    "and build again";

[[noreturn]] void absent() { throw UserError("there is no GPU: {}", kWhy); }

}  // namespace

Survey survey() { return {{}, kWhy}; }
Versions versions() { return {}; }
void use(int /*index*/) { absent(); }
void load_libtorch_cuda() { absent(); }
std::shared_ptr<char> allocate(std::size_t /*bytes*/) { absent(); }
void copy(std::span<const char> /*from*/, char* /*to*/) { absent(); }
std::vector<char> share(char* /*start*/) { absent(); }
std::shared_ptr<char> open_shared(std::span<const char> /*name*/) { absent(); }
void run_rows(const kernels::RowKernel& /*kernel*/, kernels::Extent /*extent*/) { absent(); }
void attend(const DecodeProblem& /*problem*/, bool /*bfloat16*/) { absent(); }
std::string new_nccl_team() { absent(); }
std::unique_ptr<Communicator> join_nccl_team(const Seat& /*seat*/, const Patience& /*patience*/) {
  absent();
}

}  // namespace sluice::gpu
