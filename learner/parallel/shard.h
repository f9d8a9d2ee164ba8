#pragma once

#include <span>
#include <vector>

#include "model/spec/layout.h"

namespace sluice {

// How a model is divided among data-parallel ranks. Every rank keeps master weights and optimizer
// moments only for its shard, as in ZeRO-1.
struct Sharding {
  int rank = 0;
  int ranks = 1;
  // Whether a rank also keeps only its shard of the weights and the gradient, as in ZeRO-3.
  bool splits_weights = false;
};

// One rank's share of a flat buffer of parameters, which is an equal part of each unit (the
// embedding, a layer or the head). So every rank takes part in gathering each layer.
class Shard {
 public:
  struct Part {
    Slice unit;
    std::int64_t stride;   // The distance between two ranks' parts. The last may be shorter.
    Slice own;             // This rank's part of the unit, which may be empty.
    Slice in_buffer;       // Where `own` lies in this rank's buffer of weights, or of the gradient.
    std::int64_t decayed;  // This many of the part's first values have weight decay.
  };

  Shard(std::span<const ParamUnit> units, Sharding sharding);

  [[nodiscard]] const Sharding& sharding() const { return sharding_; }
  [[nodiscard]] const std::vector<Part>& parts() const { return parts_; }  // One for each unit.
  [[nodiscard]] std::int64_t size() const { return size_; }
  // Returns the size of a buffer of weights, or of the gradient, on this rank.
  [[nodiscard]] std::int64_t buffer_size() const {
    return sharding_.splits_weights ? size_ : parts_.back().unit.end;
  }
  // Lists what such a buffer holds: slices of the whole flat buffer, each with its place there.
  [[nodiscard]] std::vector<std::pair<Slice, Slice>> held() const;

 private:
  Sharding sharding_;
  std::vector<Part> parts_;
  std::int64_t size_ = 0;
};

}  // namespace sluice
