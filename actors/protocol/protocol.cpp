#include "actors/protocol/protocol.h"

#include "runtime/wire/codec.h"

// Implements the batching of small messages, and instantiates the codec for Message.
namespace sluice {
namespace {

std::optional<MessageBatch::One> as_part_of_batch(const Message& message) {
  return std::visit(
      []<class Body>(const Body& body) -> std::optional<MessageBatch::One> {
        if constexpr (kIsAlternative<Body, MessageBatch::One>) {
          static_assert(Body::kType.numbered && !Body::kType.has_arrays && !Body::kType.is_checked);
          return body;
        }
        return std::nullopt;
      },
      message);
}

}  // namespace

bool append_to_batch(Message& earlier, const Message& later) {
  std::optional<MessageBatch::One> next = as_part_of_batch(later);
  if (!next) return false;
  if (const auto first = as_part_of_batch(earlier)) earlier = MessageBatch{{*first}};
  auto* batch = std::get_if<MessageBatch>(&earlier);
  if (batch == nullptr || batch->messages.size() == MessageBatch::kMaxSent) return false;
  batch->messages.push_back(std::move(*next));
  return true;
}

std::vector<Message> unbatch(const Message& message) {
  std::vector<Message> messages;
  if (const auto* batch = std::get_if<MessageBatch>(&message)) {
    messages.reserve(batch->messages.size());
    for (const MessageBatch::One& one : batch->messages)
      std::visit([&](const auto& body) { messages.emplace_back(body); }, one);
  }
  return messages;
}

template struct Codec<Message>;

}  // namespace sluice
