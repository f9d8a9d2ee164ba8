#pragma once

namespace sluice {

// The traits of a message. Each message is a struct with WIRE_FIELDS, and declares its traits as
// `kType`.
struct MessageType {
  const char* name;  // The name that is written in a packet's header.
  // A numbered message arrives once and in order. An unnumbered message is a report that may be
  // lost, since the next report replaces it.
  bool numbered = true;
  // Whether the message is delivered even if it belongs to another recovery (a return to a
  // checkpoint).
  bool any_recovery = false;
  // Whether the message has `static void visit_arrays(auto& self, auto visit)`. Each visited array
  // travels in its own frame, without being copied.
  bool has_arrays = false;
  // Whether the message has `bool well_formed() const`. A message that fails the check is dropped
  // on arrival.
  bool is_checked = false;
};

// A hook that is declared in `kType` but missing, or written but not declared, does not compile.
template <class Body>
concept DeclaresItsHooks = Body::kType.has_arrays == requires(Body body) {
  Body::visit_arrays(body, [](auto& /*array*/) {});
} && Body::kType.is_checked == requires(const Body body) { body.well_formed(); };

}  // namespace sluice
