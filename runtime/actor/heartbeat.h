#pragma once

#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"

namespace sluice {

// Every tick, from each process to the one that started it.
struct Heartbeat {
  // One that has yet to hear of a recovery is alive too.
  static constexpr MessageType kType{.name = "heartbeat", .numbered = false, .timeless = true};
  double job_seconds = 0;            // How long the current computation has run.
  bool waits_in_collective = false;  // That computation does.
  double transfer_seconds = 0;
  WIRE_FIELDS(job_seconds, waits_in_collective, transfer_seconds);
};

// To every actor, so that none is left in an earlier recovery. Its header says it all.
struct Recover {
  static constexpr MessageType kType{"recover"};
  WIRE_FIELDS();
};

}  // namespace sluice
