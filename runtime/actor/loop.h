#pragma once

#include <spdlog/spdlog.h>

#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "runtime/actor/compute_thread.h"
#include "runtime/actor/driver.h"
#include "runtime/actor/engine_traits.h"
#include "runtime/actor/mailbox.h"
#include "runtime/actor/trace.h"

namespace sluice {

// The event loop that runs one actor (see actor.h) with real sockets and real time.
template <class Message, class Actor>
class Loop {
 public:
  using Outbox = BasicOutbox<Message>;

  // Heartbeats go to `parent`, if there is one.
  Loop(Actor& actor, const Origin& self, const Directory& directory,
       std::optional<std::string> parent)
      : driver_(actor, self, std::move(parent)), mailbox_(self.sender.name, directory) {}

  // Wakes the loop when `descriptor` can be read. `check` runs every turn and must not block.
  void watch(int descriptor, std::function<void(Instant, Outbox&)> check) {
    descriptors_.push_back(descriptor);
    checks_.push_back(std::move(check));
  }

  // Runs the actor's jobs as `engine.run(job)`, on a thread for each lane.
  template <class Engine>
  void compute_with(Engine& engine) {
    if constexpr (Engine::kTraits.joins_collectives) {
      waits_in_collective_ = [&engine] { return engine.waits_in_collective(); };
    }
    if constexpr (Engine::kTraits.counts_transfer) {
      watch_progress(JobThread::kTransfer, [&engine] { return engine.transfer_progress(); });
    }
    if constexpr (Engine::kTraits.counts_compute) {
      watch_progress(JobThread::kCompute, [&engine] { return engine.compute_progress(); });
    }
    ComputeThread& compute = add_thread();
    ComputeThread& background = add_thread();
    ComputeThread& transfer = add_thread();
    checks_.emplace_back([this, &engine, &compute, &background, &transfer](Instant, Outbox&) {
      start_job<JobThread::kCompute>(compute, engine);
      start_job<JobThread::kBackground>(background, engine);
      start_job<JobThread::kTransfer>(transfer, engine);
    });
  }

  void trace_to(const fs::path& path, const std::string& name) {
    trace_.emplace(path, name);
    outbox().enable_tracing();
  }

  [[nodiscard]] Outbox& outbox() { return driver_.outbox(); }
  [[nodiscard]] Instant now() const { return now_; }  // Returns the time of the last turn.

  // Sleeps until a message, a watched descriptor or a tick needs attention, and then handles it.
  void turn() {
    mailbox_.wait(descriptors_, next_tick_ - clock_.now());
    now_ = clock_.now();
    receive();
    for (const auto& check : checks_) check(now_, outbox());
    if (now_ >= next_tick_) {
      next_tick_ = now_ + kTick;
      driver_.tick(now_, waits_in_collective_());
    }
    if (trace_) trace_->add(outbox().take_trace_events());
    mailbox_.follow_moves();
    for (const auto& [to, envelope] : driver_.take()) {
      mailbox_.send(to, Codec<Message>::encode(envelope));
    }
  }

 private:
  // The limit keeps a flood of messages from delaying the heartbeat.
  static constexpr int kMessagesPerTurn = 4096;

  // Restarts the deadline of the lane's job whenever `count` changes.
  void watch_progress(JobThread lane, auto count) {
    checks_.emplace_back([this, lane, count, seen = count()](Instant now, Outbox&) mutable {
      const auto before = std::exchange(seen, count());
      if (seen != before) driver_.job_advanced(lane, now);
    });
  }

  void receive() {
    for (int count = 0; count < kMessagesPerTurn; ++count) {
      const std::optional<Packet> packet = mailbox_.receive();
      if (!packet) return;
      try {
        Envelope<Message> envelope = Codec<Message>::decode(*packet);
        if (!mailbox_.knows(envelope.origin.sender.name)) {
          throw MalformedMessage("its sender is no actor of this trial");
        }
        driver_.receive(std::move(envelope), now_);
      } catch (const MalformedMessage& error) {
        spdlog::warn("ignored a malformed message: {}", error.what());
      }
    }
  }

  ComputeThread& add_thread() {
    ComputeThread& thread = threads_.emplace_back();
    watch(thread.descriptor(), [&thread](Instant, Outbox&) { thread.collect(); });
    return thread;
  }

  template <JobThread kLane, class Engine>
  void start_job(ComputeThread& thread, Engine& engine) {
    driver_.template start_job<kLane>(now_, [&](auto job) {
      thread.start([this, &engine, job = std::move(job)] {
        return [this, result = engine.run(job)] { driver_.finish_job(kLane, result, now_); };
      });
    });
  }

  Driver<Message, Actor> driver_;
  Mailbox mailbox_;
  std::optional<Trace> trace_;
  AwakeClock clock_;
  Instant now_;
  Instant next_tick_;
  std::vector<int> descriptors_;
  std::vector<std::function<void(Instant, Outbox&)>> checks_;
  std::function<bool()> waits_in_collective_ = [] { return false; };
  std::list<ComputeThread> threads_;
};

}  // namespace sluice
