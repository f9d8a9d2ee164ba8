#pragma once

#include "runtime/wire/fields.h"
#include "runtime/wire/message_type.h"

namespace sluice {

// Each process sends a heartbeat to the process that started it on every tick, to show that it is
// alive.
struct Heartbeat {
  // A heartbeat counts in any recovery, because a process that has not heard of a recovery is still
  // alive.
  static constexpr MessageType kType{.name = "heartbeat", .numbered = false, .any_recovery = true};
  double job_seconds = 0;            // How long the current computation has run.
  bool waits_in_collective = false;  // Whether that computation is waiting for other ranks.
  double transfer_seconds = 0;
  WIRE_FIELDS(job_seconds, waits_in_collective, transfer_seconds);
};

// Announces a recovery (a return to a checkpoint) to every actor, so that no actor is left in an
// earlier recovery. The body is empty because the message header carries the recovery's number.
struct Recover {
  static constexpr MessageType kType{"recover"};
  WIRE_FIELDS();
};

}  // namespace sluice
