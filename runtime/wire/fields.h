#pragma once

// Declares which fields of a struct travel, as a msgpack map with their names for keys. It does the
// job of MSGPACK_DEFINE_MAP, which costs every file that sees the protocol seconds of compiling;
// here only the files that include serialize.h pay.
#define WIRE_FIELDS(...)                                                                  \
  void visit_fields(auto visit) { visit(#__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__); }       \
  void visit_fields(auto visit) const { visit(#__VA_ARGS__ __VA_OPT__(, ) __VA_ARGS__); } \
  using HasWireFields = void
