#pragma once

namespace sluice {

// Each message is a struct with a WIRE_FIELDS, and declares its traits as `kType`.
struct MessageType {
  const char* name;  // As it is written in a packet's header.
  // A numbered message arrives once and in order. One that is not is a report, which may be lost,
  // since the next one replaces it.
  bool numbered = true;
  bool timeless = false;  // Whether it is delivered even if it belongs to another recovery.
  // Whether it has `static void visit_arrays(auto& self, auto visit)`. Each array that this visits
  // travels in a frame of its own, without being copied.
  bool has_arrays = false;
  // Whether it has `bool well_formed() const`. One that fails this check is dropped on arrival.
  bool is_checked = false;
};

template <class Body>
concept DeclaresItsHooks = Body::kType.has_arrays == requires(Body body) {
  Body::visit_arrays(body, [](auto& /*array*/) {});
} && Body::kType.is_checked == requires(const Body body) { body.well_formed(); };

}  // namespace sluice
