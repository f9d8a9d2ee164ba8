#include "actors/protocol/protocol.h"

#include "runtime/wire/codec.h"

namespace sluice {
namespace {

std::optional<MessageBatch::One> as_one_of_several(const Message& message) {
  return std::visit(
      []<class Body>(const Body& body) -> std::optional<MessageBatch::One> {
        if constexpr (kIsAlternative<Body, MessageBatch::One>) {
          static_assert(!requires { body.well_formed(); } && !requires { Body::arrays(body); });
          return body;
        }
        return std::nullopt;
      },
      message);
}

}  // namespace

bool gather(Message& earlier, const Message& later) {
  std::optional<MessageBatch::One> next = as_one_of_several(later);
  if (!next) return false;
  if (const auto first = as_one_of_several(earlier)) earlier = MessageBatch{{*first}};
  auto* several = std::get_if<MessageBatch>(&earlier);
  if (several == nullptr || several->messages.size() == MessageBatch::kMostSent) return false;
  several->messages.push_back(std::move(*next));
  return true;
}

std::vector<Message> scatter(const Message& message) {
  std::vector<Message> messages;
  if (const auto* several = std::get_if<MessageBatch>(&message)) {
    messages.reserve(several->messages.size());
    for (const MessageBatch::One& one : several->messages)
      std::visit([&](const auto& body) { messages.emplace_back(body); }, one);
  }
  return messages;
}

template struct Codec<Message>;

}  // namespace sluice
