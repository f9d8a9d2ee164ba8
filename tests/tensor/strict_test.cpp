// That the strict device is strict, and what it counts of Sluice's work. These need that device, so
// they are hidden from a plain run.

#include <ATen/Context.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/ones.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "model/ops/functional.h"
#include "model/tensors/tensors.h"
#include "tests/strict/counts.h"
#include "tests/support/groups.h"
#include "tests/support/policy.h"
#include "tests/support/tensor_catch.h"

namespace sluice {
namespace {

strict::Counts counts_of(const auto& work) {
  auto& counter = dynamic_cast<strict::Counter&>(gpu::backend());
  const strict::Counts before = counter.counts();
  work();
  return counter.counts() - before;
}

at::Tensor ones_on_gpu(at::IntArrayRef shape, Precision precision = Precision::kFloat32) {
  return at::ones(shape, compute_options(precision, test_gpu()));
}

TEST_CASE("the host crashes if it reads the strict device's memory", "[.][strict]") {
  const at::Tensor tensor = ones_on_gpu({1});
  const pid_t child = ::fork();
  if (child == 0) {
    static_cast<void>(std::signal(SIGSEGV, SIG_DFL));
    ::_exit(static_cast<int>(*tensor.const_data_ptr<float>()));
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV));
}

TEST_CASE("the strict device refuses what CUDA refuses", "[.][strict]") {
  const at::Tensor x = ones_on_gpu({2, 2});
  CHECK(x.add(at::ones({})).sum().item<double>() == 8);
  CHECK_THROWS(x.add(at::ones({2, 2})));
  CHECK_THROWS(x.index_select(0, at::ones({1}, at::kLong)));
  CHECK_THROWS(x.to(at::kLong).mm(x.to(at::kLong)));
  CHECK_THROWS(at::mm(x, x, at::kBFloat16));
  CHECK_THROWS(ops::rms_norm(x, at::ones({2}), {1e-5}));
  float on_host = 0;
  CHECK_THROWS(at::from_blob(&on_host, {1}, x.options()));
  CHECK(at::empty({1}, x.options()).isnan().item<bool>());

  const at::Tensor bounds = to_tensor(std::vector{0, 4}, x.device());
  const auto flash = [&](const at::Tensor& heads, const at::Tensor& ends) {
    return at::_flash_attention_forward(heads, heads, heads, ends, ends, 4, 4, 0, true, false);
  };
  const at::Tensor heads = ones_on_gpu({4, 8, 8}, Precision::kBfloat16);
  CHECK_NOTHROW(flash(heads, bounds));
  CHECK_THROWS(flash(heads.to(at::kFloat), bounds));
  CHECK_THROWS(flash(heads.transpose(1, 2), bounds));
  CHECK_THROWS(flash(heads, bounds.to(at::kLong)));
  CHECK_THROWS(flash(heads, bounds.cpu()));
}

TEST_CASE("products on a GPU keep their sums in float32", "[.][strict]") {
  at::globalContext().setAllowTF32CuBLAS(true);
  load_gpu_libraries();
  CHECK_FALSE(at::globalContext().allowTF32CuBLAS());
  CHECK(at::globalContext().allowBF16ReductionCuBLAS() !=
        at::CuBLASReductionOption::AllowReducedPrecisionWithSplitK);
}

TEST_CASE("the strict device counts launches, copies and waits", "[.][strict]") {
  const at::Tensor x = ones_on_gpu({10});
  const strict::Counts queued = counts_of([&] { x.add_(send_to(x.device(), at::ones({10}))); });
  CHECK(queued.launches == 1);
  CHECK(queued.bytes_to_device == 40);
  CHECK(queued.waits + queued.pageable_bytes == 0);
  const strict::Counts fetched = counts_of([&] { to_vector<float>(x); });
  CHECK((fetched.waits == 1 && fetched.bytes_to_host == 40 && fetched.pageable_bytes == 40));
}

TEST_CASE("a capture runs nothing, and refuses what a graph cannot repeat", "[.][strict]") {
  at::Tensor x = ones_on_gpu({2});
  const auto pool = gpu::backend().new_graph_pool();
  const auto graph = pool->capture([&] { x.add_(x.square()); });
  CHECK(x.sum().item<double>() == 2);
  const strict::Counts twice = counts_of([&] {
    graph();
    graph();
  });
  CHECK((twice.graph_launches == 2 && twice.graph_kernels == 4 && twice.launches == 0));
  CHECK(x.sum().item<double>() == 12);

  CHECK_THROWS(pool->capture([&] { x.sum().item<double>(); }));
  CHECK_THROWS(pool->capture([&] { send_to(x.device(), at::ones({2})); }));
  at::Tensor outliving;
  CHECK_THROWS(pool->capture([&] { outliving = x.square(); }));
  x.reset();
  CHECK_THROWS(graph());
}

TEST_CASE_METHOD(SmallPolicy, "steps of several updates keep their backup in one pinned buffer",
                 "[.][strict]") {
  settings.optimizer.passes = 2;
  settings.route.transport = Transport::kCudaIpc;
  Trainer trainer(settings);
  trainer.run(LoadJob{});
  const strict::Counts steps = counts_of([&] {
    for (int step = 1; step <= 3; ++step) {
      REQUIRE(trainer
                  .run(UpdateJob{.step = {step},
                                 .last_pack = {group_of({1, 2}, {{3, 4}, {5}}, {1, 0})},
                                 .minibatches = {0}})
                  .weights);
    }
  });
  CHECK(steps.pinned_allocations == 1);
  CHECK(steps.bytes_to_host > 3 * 12 * settings.text.start.trained_layout().size);
  CHECK(steps.pageable_bytes < 1000);
}

}  // namespace
}  // namespace sluice
