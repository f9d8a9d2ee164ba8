#pragma once

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/actor/actor.h"
#include "runtime/actor/heartbeat.h"
#include "runtime/actor/reliable_channel.h"

namespace sluice {

// Does everything between an actor and the outside except I/O. The driver orders messages, sends
// heartbeats, and drops messages and job results of an earlier recovery (a return to a checkpoint).
// The real loop and the simulator both run actors through it.
template <class Message, class Actor>
class Driver {
  static_assert(DeclaresItsActorHooks<Actor, BasicOutbox<Message>>);

 public:
  using Outbox = BasicOutbox<Message>;

  // Heartbeats go to `parent`, if there is one.
  Driver(Actor& actor, const Origin& self, std::optional<std::string> parent)
      : actor_(actor), parent_(std::move(parent)), channel_(self.sender) {
    out_.enter(self.recovery);
  }

  void receive(Envelope<Message> envelope, Instant now) {
    channel_.receive(std::move(envelope), [&](const Envelope<Message>& next) { admit(next, now); });
  }

  void tick(Instant now, bool waits_in_collective = false) {
    // A transfer may wait for other ranks' shards. Their deadlines then apply, and not its own.
    if (waits_in_collective) job_advanced(JobThread::kTransfer, now);
    const auto seconds = [&](JobThread lane) {
      const std::optional<Job>& job = job_in(lane);
      return job ? in_seconds(now - job->start) : 0;
    };
    if (parent_) {
      out_.send(*parent_,
                Heartbeat{std::max(seconds(JobThread::kCompute), seconds(JobThread::kBackground)),
                          waits_in_collective, seconds(JobThread::kTransfer)});
    }
    actor_.tick(now, out_);
    channel_.tick();
  }

  // If the lane is free and the actor has a job for it, calls `start` with that job.
  template <JobThread kLane, class Start>
  void start_job(Instant now, Start start) {
    if (job_in(kLane)) return;
    [[maybe_unused]] const auto begin = [&](auto job) {
      if (!job) return;
      job_in(kLane) = {now, out_.recovery()};
      std::visit(
          [&]<class Work>(Work& work) {
            out_.trace({name_of(kLane), 0, Work::kName});
            start(std::move(work));
          },
          *job);
    };
    if constexpr (kLane == JobThread::kCompute && Actor::kTraits.compute_lane) {
      begin(actor_.next_job());
    } else if constexpr (kLane == JobThread::kBackground && Actor::kTraits.background_lane) {
      begin(actor_.next_background_job());
    } else if constexpr (kLane == JobThread::kTransfer && Actor::kTraits.transfer_lane) {
      begin(actor_.next_transfer_job());
    }
  }

  template <class Result>
  void finish_job(JobThread lane, const Result& result, Instant now) {
    const std::optional<Job> job = std::exchange(job_in(lane), std::nullopt);
    out_.trace({name_of(lane)});
    if (job && job->recovery == out_.recovery()) actor_.finished(result, now, out_);
  }

  // Restarts the deadline of the lane's job, which has made progress.
  void job_advanced(JobThread lane, Instant now) {
    if (std::optional<Job>& job = job_in(lane)) job->start = now;
  }

  [[nodiscard]] Outbox& outbox() { return out_; }

  // Returns the messages that the caller must now transmit.
  [[nodiscard]] std::vector<typename ReliableChannel<Message>::Delivery> take() {
    for (auto& [to, message, recovery] : out_.take())
      channel_.send(to, recovery, std::move(message));
    return channel_.take();
  }

 private:
  struct Job {
    Instant start;
    Recovery recovery;
  };

  std::optional<Job>& job_in(JobThread lane) { return jobs_[static_cast<std::size_t>(lane)]; }

  void admit(const Envelope<Message>& envelope, Instant now) {
    const auto& [sender, recovery] = envelope.origin;
    if constexpr (Actor::kTraits.recovers) {
      if (recovery > out_.recovery()) {
        spdlog::info("entering recovery {}", recovery.value);
        out_.enter(recovery);
        actor_.recover(out_);
      }
    }
    const auto is_timeless = []<class Body>(const Body&) { return Body::kType.any_recovery; };
    if (recovery != out_.recovery() && !std::visit(is_timeless, envelope.message)) return;
    if (std::holds_alternative<Recover>(envelope.message)) return;
    if (!deliver(actor_, sender, envelope.message, now, out_)) {
      spdlog::warn("ignored a message from {:.40} that is for another role", sender.name);
    }
  }

  Actor& actor_;
  std::optional<std::string> parent_;
  ReliableChannel<Message> channel_;
  Outbox out_;
  std::array<std::optional<Job>, 3> jobs_;
};

}  // namespace sluice
