// Fetches a blob, such as the weights, from a StreamSource in chunks. The last blob fetched is kept
// as the base, so that the source can send only the changes from it.

#include "runtime/network/stream_reader.h"

#include <spdlog/spdlog.h>

#include "runtime/base/checksum.h"
#include "runtime/network/delta.h"
#include "runtime/network/stream_protocol.h"
#include "runtime/wire/serialize.h"

namespace sluice {
namespace {

constexpr int kAttempts = 3;
constexpr std::int64_t kChunksAsked = 8;  // The number of requests in flight at once.

void unpack(const stream::Chunk& chunk, std::span<const char> received, std::span<const char> base,
            std::span<char> target) {
  const std::span<const char> start = chunk.value_bytes > 0 ? base : received;
  if (start.size() != target.size()) throw MalformedMessage("a chunk has another size");
  std::ranges::copy(start, target.begin());
  if (chunk.value_bytes > 0) apply_changes(received, target, chunk.value_bytes);
  if (Checksum().add(target).text() != chunk.checksum) {
    throw MalformedMessage("a chunk does not match its checksum");
  }
}

}  // namespace

StreamReader::StreamReader(const Access& access, Duration deadline, Allocate allocate,
                           std::function<void()> on_chunk)
    : network_(access),
      deadline_(deadline),
      allocate_(std::move(allocate)),
      on_chunk_(std::move(on_chunk)) {}

std::optional<StreamReader::Fetched> StreamReader::fetch(const std::string& address,
                                                         const std::string& name,
                                                         const std::stop_token& stop) {
  AwakeClock clock;
  const Instant start = clock.now();
  for (int attempts = 1;; ++attempts) {
    // A caller that fails may still get answers to its outstanding requests, so it is reused only
    // after a success.
    std::unique_ptr<Caller> caller = std::move(caller_);
    if (!caller || caller->address() != address) {
      caller = std::make_unique<Caller>(network_, address);
    }
    try {
      std::optional<Fetched> fetched = attempt(*caller, name, stop);
      caller_ = std::move(caller);
      return fetched;
    } catch (const MalformedMessage& error) {
      if (attempts == kAttempts) throw NoAnswer(fmt::format("from {}, {}", address, error.what()));
      spdlog::warn("{}; fetching everything again", error.what());
      base_name_.clear();
    } catch (const NoAnswer&) {
      if (attempts == kAttempts || stop.stop_requested() || clock.now() - start > deadline_) throw;
    }
  }
}

std::optional<StreamReader::Fetched> StreamReader::attempt(Caller& caller, const std::string& name,
                                                           const std::stop_token& stop) {
  using namespace stream;
  std::shared_ptr<char> buffer;
  std::span<char> bytes;
  std::int64_t received = 0;
  std::int64_t asked = 0;
  // The number of chunks is unknown until the first one arrives with the blob's size.
  for (std::int64_t index = 0, count = 1; index < count; ++index) {
    for (; asked < std::min(count, index + kChunksAsked); ++asked) {
      caller.send({Frame(to_msgpack(AskChunk{name, base_name_, asked}))});
    }
    const Packet answer = caller.receive(deadline_, stop);
    if (answer.size() != 2) throw MalformedMessage("an answer is not of two frames");
    const auto chunk = from_msgpack<Chunk>(answer[0].span());
    if (index == 0) {
      if (!chunk.found) return std::nullopt;
      buffer = allocate_(chunk.total_bytes);
      bytes = {buffer.get(), static_cast<std::size_t>(chunk.total_bytes)};
      count = divide_rounding_up(chunk.total_bytes, kChunkBytes);
    }
    unpack(chunk, answer[1].span(), chunk_of(base_.span(), index), chunk_of(bytes, index));
    if (on_chunk_) on_chunk_();
    received += answer[0].size() + answer[1].size();
  }
  base_name_ = name;
  base_ = {bytes, buffer};
  return Fetched{base_, received};
}

}  // namespace sluice
