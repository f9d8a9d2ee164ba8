// Implements Communicator on non-blocking NCCL, so that a wait for a dead peer can time out and be
// aborted.

#include "gpu/nccl.h"

#include <fmt/format.h>
#include <nccl.h>

#include <algorithm>
#include <future>
#include <thread>

#include "gpu/exit_deadline.h"
#include "gpu/stream.h"

namespace sluice::gpu {
namespace {

constexpr std::size_t kBucketBytes = 64 << 20;
constexpr Duration kPollInterval = std::chrono::microseconds(50);
constexpr Duration kSpin = std::chrono::microseconds(500);

void check(ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  throw CollectiveFailed(
      fmt::format("NCCL: {}. {}", ncclGetErrorString(result), ncclGetLastError(nullptr)));
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const GroupRank& group_rank, CollectiveTimeout timeout)
      : rank_(group_rank.rank), size_(group_rank.size), timeout_(std::move(timeout)) {
    ncclUniqueId id{};
    if (group_rank.process_group.size() != sizeof id.internal)
      throw CollectiveFailed("the process group's id is not NCCL's");
    std::ranges::copy(group_rank.process_group, id.internal);
    gpu::check(cudaGetDevice(&device_), "name its GPU");
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t made = nullptr;
    const ncclResult_t result =
        ncclCommInitRankConfig(&made, group_rank.size, id, group_rank.rank, &config);
    communicator_ = {made, Abort{this}};
    settle(result);
  }

  void broadcast(std::span<char> bytes, int root) override {
    stream_.follow_queued_work();
    for (std::size_t start = 0; start < bytes.size(); start += kBucketBytes) {
      char* const bucket = bytes.data() + start;
      launch(ncclBroadcast(bucket, bucket, std::min(kBucketBytes, bytes.size() - start), ncclChar,
                           root, communicator_.get(), stream_.get()));
    }
  }

  Work all_gather(std::span<const char> own, std::span<char> whole,
                  std::size_t part_size) override {
    stream_.follow_queued_work();
    if (whole.size() == part_size * size_) {
      launch(ncclAllGather(own.data(), whole.data(), part_size, ncclChar, communicator_.get(),
                           stream_.get()));
    } else {
      launch_for_each_part(whole, part_size, [&](std::span<char> part, int root) {
        return ncclBroadcast(root == rank_ ? own.data() : part.data(), part.data(), part.size(),
                             ncclChar, root, communicator_.get(), stream_.get());
      });
    }
    return work_so_far();
  }

  Work reduce_scatter(std::span<float> whole, std::size_t part_size) override {
    stream_.follow_queued_work();
    if (whole.size() == part_size * size_) {
      launch(ncclReduceScatter(whole.data(), part_of_rank(rank_, whole, part_size).data(),
                               part_size, ncclFloat32, ncclSum, communicator_.get(),
                               stream_.get()));
    } else {
      launch_for_each_part(whole, part_size, [&](std::span<float> part, int root) {
        return ncclReduce(part.data(), part.data(), part.size(), ncclFloat32, ncclSum, root,
                          communicator_.get(), stream_.get());
      });
    }
    return work_so_far();
  }

  void all_reduce(std::span<double> values) override {
    stream_.follow_queued_work();
    launch(ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat64, ncclSum,
                         communicator_.get(), stream_.get()));
  }

  void all_reduce_in_order(std::span<float> values) override {
    stream_.follow_queued_work();
    launch(ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat32, ncclSum,
                         communicator_.get(), stream_.get()));
    gpu::check(cudaStreamWaitEvent(cudaStreamLegacy, stream_.record().get()), "wait for an event");
  }

  void wait() override { work_so_far()(); }

 private:
  struct Abort {
    const NcclCommunicator* owner;
    void operator()(ncclComm_t communicator) const { owner->abort(communicator); }
  };

  // ncclCommAbort ends a communicator's kernels at once, but may then wait for peers that are
  // frozen or have yet to leave. So the call runs on its own thread, and this function waits only
  // for the kernels.
  void abort(ncclComm_t communicator) const {
    std::packaged_task<void()> task([communicator, device = device_, stream = stream_] {
      if (cudaSetDevice(device) == cudaSuccess) static_cast<void>(ncclCommAbort(communicator));
    });
    const std::future<void> aborted = task.get_future();
    std::thread(std::move(task)).detach();
    const auto is_quiet = [&] {
      const bool over = aborted.wait_for(Duration()) == std::future_status::ready;
      return (over || !may_yet_launch_) && cudaStreamQuery(stream_.get()) == cudaSuccess;
    };
    for (AwakeClock clock; !is_quiet(); std::this_thread::sleep_for(kPollInterval)) {
      if (clock.now() > Instant(kMaxAbort)) give_up_on_the_gpu();
    }
  }

  // NCCL's own all-gather and reduce-scatter need parts of one size. For any others, a group of one
  // operation for each rank does the same work.
  void launch_for_each_part(auto whole, std::size_t part_size, auto operation) {
    check(ncclGroupStart());
    for (int root = 0; root < size_; ++root) {
      const auto part = part_of_rank(root, whole, part_size);
      if (!part.empty()) check(operation(part, root));
    }
    launch(ncclGroupEnd());
  }

  [[nodiscard]] Work work_so_far() const {
    return [this, event = stream_.record()] {
      poll([&] {
        const cudaError_t state = cudaEventQuery(event.get());
        if (state != cudaErrorNotReady) gpu::check(state, "finish an NCCL operation");
        // A failed kernel also ends, so NCCL's error state is checked too.
        return is_ready() && state == cudaSuccess;
      });
    };
  }

  void launch(ncclResult_t result) {
    may_yet_launch_ = true;
    settle(result);
    may_yet_launch_ = false;
  }

  // A non-blocking call may continue in NCCL's own thread, and no other call may be made until that
  // call is done.
  void settle(ncclResult_t result) {
    check(result);
    poll([this] { return is_ready(); });
  }

  [[nodiscard]] bool is_ready() const {
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(communicator_.get(), &state));
    check(state);
    return state == ncclSuccess;
  }

  // NCCL offers nothing to sleep on, so waiting means polling. A short wait does not sleep, because
  // a tensor-parallel server launches two operations for each layer of each decode step.
  void poll(auto done) const {
    const auto spin_until = std::chrono::steady_clock::now() + kSpin;
    timeout_.wait([&] {
      while (std::chrono::steady_clock::now() < spin_until && !done()) std::this_thread::yield();
      if (done()) return true;
      std::this_thread::sleep_for(kPollInterval);
      return false;
    });
  }

  int rank_;
  int size_;
  CollectiveTimeout timeout_;
  SideStream stream_;
  int device_ = 0;
  bool may_yet_launch_ = false;  // Whether NCCL's own thread may still launch a kernel.
  std::unique_ptr<ncclComm, Abort> communicator_{nullptr, {}};
};

}  // namespace

std::string nccl::new_process_group() {
  ncclUniqueId id{};
  check(ncclGetUniqueId(&id));
  return {id.internal, sizeof id.internal};
}

std::unique_ptr<Communicator> nccl::join_process_group(const GroupRank& group_rank,
                                                       const CollectiveTimeout& timeout) {
  return std::make_unique<NcclCommunicator>(group_rank, timeout);
}

}  // namespace sluice::gpu
