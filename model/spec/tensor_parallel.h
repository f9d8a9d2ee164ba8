#pragma once

#include "model/spec/model_spec.h"

namespace sluice {

// Returns the model that each of `ranks` tensor-parallel ranks runs, as in Megatron-LM. A rank has
// its share of every layer's heads and of every feed-forward network's width, and the ranks sum
// what each sublayer adds. If there are fewer KV heads than ranks, several ranks have the same one.
// Every rank has the whole embedding and head. Throws UserError if the model does not divide.
ModelSpec split_model(ModelSpec model, int ranks);

}  // namespace sluice
