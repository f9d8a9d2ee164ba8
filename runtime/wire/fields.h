#pragma once

// Declares which fields of a struct are serialized, as a msgpack map keyed by their names. The
// macro replaces MSGPACK_DEFINE_MAP, which adds seconds of compile time to every file that sees the
// protocol. With this macro, only the files that include serialize.h pay that cost.
#define WIRE_FIELDS(...)                                                                  \
  void visit_fields(auto visit) { visit(#__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__); }       \
  void visit_fields(auto visit) const { visit(#__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__); } \
  using HasWireFields = void
