#pragma once

#include <algorithm>
#include <msgpack.hpp>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime/packet.h"

namespace sluice::wire {

// Takes the first name off "a, b, c".
inline std::string_view take_name(std::string_view& names) {
  const std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(std::min(names.size(), name.size() + 2));
  return name;
}

template <class Value>
void pack(auto& packer, const Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    packer.pack(static_cast<std::underlying_type_t<Value>>(value));
  } else if constexpr (!requires { typename Value::HasWireFields; }) {
    packer.pack(value.value);
  } else {
    value.visit_fields([&]([[maybe_unused]] std::string_view names, const auto&... fields) {
      packer.pack_map(sizeof...(fields));
      (packer.pack(take_name(names)).pack(fields), ...);
    });
  }
}

// A field that is absent keeps its default, and a key that is unknown is passed over.
template <class Value>
void convert(const msgpack::object& object, Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    value = static_cast<Value>(object.as<std::underlying_type_t<Value>>());
  } else if constexpr (!requires { typename Value::HasWireFields; }) {
    object.convert(value.value);
  } else {
    if (object.type != msgpack::type::MAP) throw msgpack::type_error();
    for (const msgpack::object_kv& entry : std::span(object.via.map.ptr, object.via.map.size)) {
      value.visit_fields([&]([[maybe_unused]] std::string_view names, auto&... fields) {
        [[maybe_unused]] const auto key = entry.key.as<std::string_view>();
        ((take_name(names) == key ? void(entry.val.convert(fields)) : void()), ...);
      });
    }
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

namespace sluice {

template <class Value>
std::vector<char> to_msgpack(const Value& value) {
  struct Sink {
    std::vector<char> bytes;
    void write(const char* data, std::size_t size) { bytes.insert(bytes.end(), data, data + size); }
  } sink;
  sink.bytes.reserve(160);  // Enough for a header, and for most bodies.
  msgpack::pack(sink, value);
  return std::move(sink.bytes);
}

// Throws MalformedMessage. No declared count can exceed the bytes that are there to back it.
template <class Value>
Value from_msgpack(std::span<const char> bytes) {
  constexpr std::size_t kMaxDepth = 8;
  const std::size_t most = bytes.size();
  const msgpack::unpack_limit limit(most, most, most, most, 0, kMaxDepth);
  try {
    Value value;
    msgpack::unpack(bytes.data(), most, nullptr, nullptr, limit)->convert(value);
    return value;
  } catch (const msgpack::unpack_error& error) {
    throw MalformedMessage(error.what());
  } catch (const msgpack::type_error&) {
    throw MalformedMessage("a field has the wrong type");
  }
}

}  // namespace sluice
