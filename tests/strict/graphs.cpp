#include "tests/strict/graphs.h"

#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>

#include <atomic>
#include <mutex>
#include <set>
#include <vector>

#include "tests/strict/card.h"
#include "tests/strict/tensors.h"

namespace sluice::strict {
namespace {

struct Reservation {
  Reservation() = default;
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { release_bytes(card, bytes); }

  int card = current_card();
  std::size_t bytes = 0;
};

struct Recording {
  std::shared_ptr<Reservation> pool;
  std::vector<std::function<void()>> kernels{};
  std::set<const char*> addresses{};
  std::vector<std::shared_ptr<void>> temporaries{};
  std::size_t live_bytes = 0;
  std::atomic<bool> is_dangling = false;
};

struct Recordings {
  std::mutex mutex;
  std::set<Recording*> all;
};

// It is never destroyed, since tensors may be freed after this library's statics are.
Recordings& recordings() {
  static auto* const only = new Recordings;
  return *only;
}

thread_local std::shared_ptr<Recording> being_captured;

std::shared_ptr<Recording> new_recording(std::shared_ptr<Reservation> pool) {
  return {new Recording{std::move(pool)}, [](Recording* done) {
            const std::unique_ptr<Recording> owner(done);
            const std::scoped_lock lock(recordings().mutex);
            recordings().all.erase(done);
          }};
}

void replay(const Recording& graph) {
  TORCH_CHECK(!graph.is_dangling, "an illegal memory access: a graph uses memory that was freed");
  count(&Counts::graph_launches);
  count(&Counts::graph_kernels, std::ssize(graph.kernels));
  const std::size_t left_out = is_broken(Kernel::kGraph) ? 1 : 0;
  for (std::size_t i = 0; i + left_out < graph.kernels.size(); ++i) graph.kernels[i]();
}

class StrictGraphPool final : public gpu::GraphPool {
 public:
  Graph capture(const std::function<void()>& work) override {
    const std::shared_ptr<Recording> graph = being_captured = new_recording(reservation_);
    const auto end = c10::make_scope_exit([] { being_captured.reset(); });
    work();
    TORCH_CHECK(graph->live_bytes == 0,
                "A tensor outlives its capture, and another graph may overwrite it");
    const std::scoped_lock lock(recordings().mutex);
    recordings().all.insert(graph.get());
    return [graph] { replay(*graph); };
  }

 private:
  std::shared_ptr<Reservation> reservation_ = std::make_shared<Reservation>();
};

}  // namespace

std::unique_ptr<gpu::GraphPool> new_graph_pool() { return std::make_unique<StrictGraphPool>(); }

bool is_capturing() { return being_captured != nullptr; }

void launch(std::function<void()> kernel) {
  if (is_capturing()) return being_captured->kernels.push_back(std::move(kernel));
  count(&Counts::launches);
  kernel();
}

void note_used(const void* on_host) {
  if (is_capturing()) being_captured->addresses.insert(static_cast<const char*>(on_host));
}

void note_freed(const void* on_host, std::size_t bytes) {
  const auto* start = static_cast<const char*>(on_host);
  const std::scoped_lock lock(recordings().mutex);
  for (Recording* graph : recordings().all) {
    const auto next = graph->addresses.lower_bound(start);
    if (next != graph->addresses.end() && *next < start + bytes) graph->is_dangling = true;
  }
}

std::shared_ptr<void> allocate_from_pool(std::size_t bytes) {
  Recording& graph = *being_captured;
  Reservation& pool = *graph.pool;
  if (const std::size_t needed = graph.live_bytes + bytes; needed > pool.bytes) {
    reserve_bytes(pool.card, needed - pool.bytes);
    pool.bytes = needed;
  }
  graph.live_bytes += bytes;
  void* start = graph.temporaries.emplace_back(c10::alloc_cpu(bytes), c10::free_cpu).get();
  return {start, [owner = being_captured, bytes](void* /*start*/) { owner->live_bytes -= bytes; }};
}

}  // namespace sluice::strict
