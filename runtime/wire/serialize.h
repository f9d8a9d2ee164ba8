#pragma once

#include <algorithm>
#include <array>
#include <msgpack.hpp>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "runtime/wire/packet.h"

namespace sluice::wire {

// Serializes structs that have WIRE_FIELDS, enums, Numbers and variants of messages as msgpack.

// Splits the field names "a, b, c" into keys. The result is computed once for each type.
template <class Value, std::size_t kCount>
const std::array<std::string_view, kCount>& keys_of(std::string_view names) {
  static const auto keys = [&] {
    std::array<std::string_view, kCount> split;
    for (std::string_view& key : split) {
      key = names.substr(0, names.find(','));
      names.remove_prefix(std::min(names.size(), key.size() + 2));
    }
    return split;
  }();
  return keys;
}

template <class Value>
void pack(auto& packer, const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    packer.pack(static_cast<std::underlying_type_t<Value>>(value));
  } else if constexpr (!requires { typename Value::HasWireFields; }) {
    packer.pack(value.value);
  } else {
    value.visit_fields([&](std::string_view names, const auto&... fields) {
      [[maybe_unused]] auto key = keys_of<Value, sizeof...(fields)>(names).begin();
      packer.pack_map(sizeof...(fields));
      (packer.pack(*key++).pack(fields), ...);
    });
  }
}

// A field that is absent keeps its default, and a key that is unknown is ignored.
template <class Value>
void convert(const msgpack::object& object, Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(object.as<std::underlying_type_t<Value>>());
  } else if constexpr (!requires { typename Value::HasWireFields; }) {
    object.convert(value.value);
  } else {
    if (object.type != msgpack::type::MAP) throw msgpack::type_error();
    value.visit_fields([&](std::string_view names, auto&... fields) {
      const auto& keys = keys_of<Value, sizeof...(fields)>(names);
      for (const msgpack::object_kv& entry : std::span(object.via.map.ptr, object.via.map.size)) {
        [[maybe_unused]] const auto found = entry.key.as<std::string_view>();
        [[maybe_unused]] auto key = keys.begin();
        static_cast<void>(((*key++ == found && (entry.val.convert(fields), true)) || ...));
      }
    });
  }
}

template <class Value>
inline constexpr bool kIsOurs =
    std::is_enum_v<Value> || requires { typename Value::HasWireFields; };
template <class Kind>
inline constexpr bool kIsOurs<Number<Kind>> = true;

}  // namespace sluice::wire

template <class Value>
struct msgpack::adaptor::pack<Value, std::enable_if_t<sluice::wire::kIsOurs<Value>>> {
  template <class Packer>
  Packer& operator()(Packer& packer, const Value& value) const {
    sluice::wire::pack(packer, value);
    return packer;
  }
};

template <class Value>
struct msgpack::adaptor::convert<Value, std::enable_if_t<sluice::wire::kIsOurs<Value>>> {
  const msgpack::object& operator()(const msgpack::object& object, Value& value) const {
    sluice::wire::convert(object, value);
    return object;  // NOLINT(bugprone-return-const-ref-from-parameter): msgpack's interface.
  }
};

// A variant of messages is serialized as a pair of the type's name and the body.
template <class... Bodies>
struct msgpack::adaptor::pack<std::variant<Bodies...>> {
  template <class Packer>
  Packer& operator()(Packer& packer, const std::variant<Bodies...>& one) const {
    const auto pack_body = [&]<class Body>(const Body& body) {
      packer.pack_array(2).pack(std::string_view(Body::kType.name)).pack(body);
    };
    std::visit(pack_body, one);
    return packer;
  }
};

template <class... Bodies>
struct msgpack::adaptor::convert<std::variant<Bodies...>> {
  const msgpack::object& operator()(const msgpack::object& object,
                                    std::variant<Bodies...>& one) const {
    const auto pair = object.as<std::pair<std::string_view, msgpack::object>>();
    const bool is_known =
        ((pair.first == Bodies::kType.name && (one = pair.second.as<Bodies>(), true)) || ...);
    if (!is_known) throw msgpack::type_error();
    return object;  // NOLINT(bugprone-return-const-ref-from-parameter): msgpack's interface.
  }
};

namespace sluice {

template <class Value>
std::vector<char> to_msgpack(const Value& value) {
  struct Sink {
    // The initial size is enough for a header and for most bodies.
    std::vector<char> bytes = std::vector<char>(160);
    std::size_t used = 0;
    void write(const char* data, std::size_t size) {
      if (used + size > bytes.size()) bytes.resize(2 * (used + size));
      std::copy_n(data, size, bytes.data() + std::exchange(used, used + size));
    }
  } sink;
  msgpack::pack(sink, value);
  sink.bytes.resize(sink.used);
  return std::move(sink.bytes);
}

// Throws MalformedMessage. Declared counts are limited by the input's size, so a small message
// cannot cause a huge allocation.
template <class Value>
Value from_msgpack(std::span<const char> bytes) {
  constexpr std::size_t kMaxDepth = 8;
  constexpr std::size_t kSmallZone = 960;  // The allocator is quickest below 1 KiB.
  const std::size_t most = bytes.size();
  const msgpack::unpack_limit limit(most, most, most, most, 0, kMaxDepth);
  try {
    Value value;
    msgpack::zone zone(kSmallZone);
    const auto in_place = [](msgpack::type::object_type, std::size_t, void*) { return true; };
    msgpack::unpack(zone, bytes.data(), most, in_place, nullptr, limit).convert(value);
    return value;
  } catch (const msgpack::unpack_error& error) {
    throw MalformedMessage(error.what());
  } catch (const msgpack::type_error&) {
    throw MalformedMessage("a field has the wrong type");
  }
}

}  // namespace sluice
