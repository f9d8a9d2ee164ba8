// Serves blobs, such as the weights, in chunks. A chunk is sent as a delta if the reader's previous
// blob, its base, is still in memory here.

#include "runtime/network/stream_source.h"

#include "runtime/base/checksum.h"
#include "runtime/network/delta.h"
#include "runtime/network/stream_protocol.h"
#include "runtime/wire/serialize.h"

namespace sluice {

StreamSource::StreamSource(const Access& access, Lookup lookup, int value_bytes, Duration timeout)
    : lookup_(std::move(lookup)),
      value_bytes_(value_bytes),
      timeout_(timeout),
      service_(access, [this](Responder& responder, const std::string& caller, const Packet& ask) {
        responder.reply(caller, answer(caller, ask));
      }) {}

Packet StreamSource::answer(const std::string& caller, const Packet& question) {
  using namespace stream;
  const auto ask = from_msgpack<AskChunk>(question.at(0).span());
  const Instant now = std::chrono::steady_clock::now();
  const std::shared_ptr<Blob> base = held(ask.base);
  const std::shared_ptr<Blob> blob = open(ask.name, now);
  if (!blob) return {Frame(to_msgpack(Chunk{})), {}};
  const std::int64_t size = blob->bytes.size();
  if (ask.index < 0 || ask.index > size / kChunkBytes) throw MalformedMessage("no such chunk");
  const bool last = (ask.index + 1) * kChunkBytes >= size;
  // Only these entries keep blobs in memory. A reader's blob stays as the base of its next fetch,
  // and its old base is let go with the last chunk.
  readers_[caller] = {blob, last ? nullptr : base, now};

  const Frame whole(chunk_of(blob->bytes.span(), ask.index), blob->bytes.owner());
  std::string& checksum = blob->checksums[ask.index];
  if (checksum.empty()) checksum = Checksum().add(whole.span()).text();
  const std::optional<Frame> changes = base ? changes_in(*blob, *base, ask.index) : std::nullopt;
  return {Frame(to_msgpack(Chunk{true, size, changes ? value_bytes_ : 0, checksum})),
          changes.value_or(whole)};
}

std::shared_ptr<StreamSource::Blob> StreamSource::held(const std::string& name) {
  const auto found = blobs_.find(name);
  return found == blobs_.end() ? nullptr : found->second.lock();
}

// Every reader is silent between two versions, so only a silent reader that has missed a whole
// version is presumed dead.
std::shared_ptr<StreamSource::Blob> StreamSource::open(const std::string& name, Instant now) {
  if (auto blob = held(name)) return blob;
  std::optional<Frame> bytes = lookup_(name);
  if (!bytes) return nullptr;
  std::erase_if(readers_, [&](const auto& entry) {
    return entry.second.blob->serial < serials_ && now - entry.second.heard > timeout_;
  });
  std::erase_if(blobs_, [](const auto& entry) { return entry.second.expired(); });
  auto blob = std::make_shared<Blob>(Blob{std::move(*bytes), ++serials_});
  blobs_[name] = blob;
  return blob;
}

std::optional<Frame> StreamSource::changes_in(Blob& blob, const Blob& base,
                                              std::int64_t index) const {
  const auto [place, is_new] = blob.changes.try_emplace({base.serial, index});
  if (!is_new) return place->second;
  auto changes = encode_changes(stream::chunk_of(base.bytes.span(), index),
                                stream::chunk_of(blob.bytes.span(), index), value_bytes_);
  if (changes) place->second = Frame(std::move(*changes));
  return place->second;
}

}  // namespace sluice
