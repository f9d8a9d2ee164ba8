// Implements the collectives over a ZeroMQ connection between each pair of ranks.

#include "runtime/network/zmq_communicator.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <map>
#include <utility>
#include <vector>

#include "runtime/os/machine.h"

namespace sluice {
namespace {

constexpr std::size_t kMessageBytes = 1 << 20;
// The limit applies to each peer. A sender that is further ahead waits.
constexpr int kPiecesQueued = 4;

template <class T>
void for_each_piece(std::span<T> rest, auto visit) {
  while (!rest.empty()) {
    const std::size_t count = std::min(rest.size(), kMessageBytes / sizeof(T));
    visit(rest.first(count));
    rest = rest.subspan(count);
  }
}

class ZmqCommunicator final : public Communicator {
 public:
  ZmqCommunicator(GroupRank group_rank, CollectiveTimeout timeout, const Access& access)
      : group_rank_(std::move(group_rank)),
        timeout_(std::move(timeout)),
        network_(access),
        rendezvous_(network_,
                    group_rank_.process_group.substr(0, group_rank_.process_group.find(' '))) {}
  ZmqCommunicator(const ZmqCommunicator&) = delete;
  ZmqCommunicator& operator=(const ZmqCommunicator&) = delete;
  ~ZmqCommunicator() override { abort(); }

  void broadcast(std::span<char> bytes, int root) override {
    queue([this, bytes, root] { spread(bytes, root); });
  }
  Work all_gather(std::span<const char> own, std::span<char> whole,
                  std::size_t part_size) override {
    return queue([this, own, whole, part_size] {
      char* const place = part_of_rank(group_rank_.rank, whole, part_size).data();
      if (own.data() != place) std::ranges::copy(own, place);
      for (int rank = 0; rank < group_rank_.size; ++rank)
        spread(part_of_rank(rank, whole, part_size), rank);
    });
  }

  Work reduce_scatter(std::span<float> whole, std::size_t part_size) override {
    return queue([this, whole, part_size] {
      for (int rank = 0; rank < group_rank_.size; ++rank)
        sum(part_of_rank(rank, whole, part_size), rank);
    });
  }

  void all_reduce(std::span<double> values) override { queue_sum_for_all(values); }
  void all_reduce_in_order(std::span<float> values) override { queue_sum_for_all(values)(); }

  void wait() override {
    if (last_.valid()) wait_for(last_);
  }

 private:
  Work queue(auto operation) {
    last_ = std::async(std::launch::async, [before = last_, operation]() mutable {
      if (before.valid()) std::exchange(before, {}).get();
      operation();
    });
    return [this, queued = last_] { wait_for(queued); };
  }

  Work queue_sum_for_all(auto values) {
    return queue([this, values] {
      sum(values, 0);
      spread(values, 0);
    });
  }

  // A failure ends every operation first, since the caller may free their buffers as it unwinds.
  void wait_for(const std::shared_future<void>& operation) try {
    const auto moment = std::chrono::milliseconds(10);
    timeout_.wait([&] { return operation.wait_for(moment) == std::future_status::ready; });
    operation.get();
  } catch (const zmq::error_t& error) {
    throw CollectiveFailed(fmt::format("ZeroMQ: {}", error.what()));
  } catch (const std::runtime_error& error) {
    abort();
    throw CollectiveFailed(error.what());
  }

  void abort() {
    network_.interrupt();
    if (last_.valid()) last_.wait();
  }

  template <class T>
  void spread(std::span<T> values, int root) {
    for_each_piece(values, [&](std::span<T> piece) {
      if (group_rank_.rank != root) return receive(root, piece);
      for (int rank = 0; rank < group_rank_.size; ++rank) {
        if (rank != root) send(rank, piece);
      }
    });
  }

  template <class T>
  void sum(std::span<T> values, int root) {
    std::vector<T> theirs;
    for_each_piece(values, [&](std::span<T> piece) {
      if (group_rank_.rank != root) return send(root, piece);
      theirs.resize(piece.size());
      for (int rank = 0; rank < group_rank_.size; ++rank) {
        if (rank == root) continue;
        receive(rank, std::span(theirs));
        for (std::size_t i = 0; i < piece.size(); ++i) piece[i] += theirs[i];
      }
    });
  }

  void send(int rank, auto piece) {
    socket_to(rank).send(zmq::const_buffer(piece.data(), piece.size_bytes()));
  }
  void receive(int rank, auto piece) {
    const auto size = socket_to(rank).recv(zmq::mutable_buffer(piece.data(), piece.size_bytes()));
    if (!size || size->untruncated_size != piece.size_bytes()) {
      throw CollectiveFailed(fmt::format("rank {} sent something of another size", rank));
    }
  }

  // Each pair of ranks has its own connection, so that data arrives in the order of the operations.
  zmq::socket_t& socket_to(int rank) {
    if (const auto found = sockets_.find(rank); found != sockets_.end()) return found->second;
    zmq::socket_t line(network_.context(), zmq::socket_type::dealer);
    line.set(zmq::sockopt::sndhwm, kPiecesQueued);
    line.set(zmq::sockopt::rcvhwm, kPiecesQueued);
    line.set(zmq::sockopt::maxmsgsize, std::int64_t{2 * kMessageBytes});
    // Reconnecting is turned off, because a piece may have been lost with the old connection.
    line.set(zmq::sockopt::reconnect_ivl, -1);
    const auto [low, high] = std::minmax(rank, group_rank_.rank);
    const Frame pair = frame_of(fmt::format("{} {} {}", group_rank_.process_group, low, high));
    if (group_rank_.rank == low) {
      rendezvous_.send({pair, frame_of(network_.bind(line))});
    } else {
      rendezvous_.send({pair});
      network_.connect(line, text_in(rendezvous_.receive(2 * timeout_.deadline).front()));
    }
    return sockets_.emplace(rank, std::move(line)).first->second;
  }

  GroupRank group_rank_;
  CollectiveTimeout timeout_;
  Network network_;
  Caller rendezvous_;
  std::map<int, zmq::socket_t> sockets_;
  // The last queued operation. Each operation waits for its predecessor.
  std::shared_future<void> last_;
};

}  // namespace

// Of each pair of ranks, the lower sends the address that it listens on, and the higher asks for
// it. The answer goes out once both have called.
Rendezvous::Rendezvous(const Access& access)
    : service_(access,
               [this](Responder& responder, const std::string& caller, const Packet& question) {
                 const auto place = pairs_.try_emplace(text_in(question.at(0))).first;
                 Pair& pair = place->second;
                 if (question.size() > 1) {
                   pair.address = text_in(question[1]);
                 } else {
                   pair.caller = caller;
                 }
                 if (pair.address.empty() || pair.caller.empty()) return;
                 responder.reply(pair.caller, {frame_of(pair.address)});
                 pairs_.erase(place);
               }),
      // The group's id starts with this service's address. The random word keeps the id unique when
      // a port is reused.
      process_group_(service_.address() + " " + unique_word()) {}

std::unique_ptr<Communicator> join_zmq_group(const GroupRank& group_rank,
                                             const CollectiveTimeout& timeout,
                                             const Access& access) {
  return std::make_unique<ZmqCommunicator>(group_rank, timeout, access);
}

}  // namespace sluice
