#include "model/tensors/flat_zeros.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <sys/mman.h>

#include <new>

#include "model/tensors/tensors.h"
#include "runtime/base/errors.h"

namespace sluice {

at::Tensor flat_zeros(std::int64_t count, const at::TensorOptions& options) {
  if (!options.device().is_cpu() || count == 0) return at::zeros({count}, options);
  const std::size_t bytes = count * options.dtype().itemsize();
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  ::madvise(start, bytes, MADV_HUGEPAGE);
  return at::from_blob(start, {count}, [bytes](void* pages) { ::munmap(pages, bytes); }, options);
}

at::Tensor shareable_zeros(std::int64_t count, const at::TensorOptions& options) {
  if (options.device().is_cpu()) return flat_zeros(count, options);
  const std::size_t bytes = count * options.dtype().itemsize();
  const std::shared_ptr<char> memory = gpu::backend().allocate(bytes);
  return tensor_over({{memory.get(), bytes}, memory}, options).zero_();
}

at::Tensor pinned_zeros(std::int64_t count) try {
  if (count == 0) return at::zeros({0}, at::kFloat);
  const std::size_t bytes = count * sizeof(float);
  const std::shared_ptr<char> memory = gpu::backend().allocate_pinned(bytes);
  return tensor_over({{memory.get(), bytes}, memory}, at::kFloat).zero_();
} catch (const std::bad_alloc&) {
  throw UserError(
      "the host cannot pin {:.3g} GB, which learner.offload or a step of several updates needs. "
      "Give the job more host memory, or spread the learners over more hosts",
      static_cast<double>(count * sizeof(float)) / 1e9);
}

}  // namespace sluice
