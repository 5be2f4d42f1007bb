#pragma once

#include "models/model.h"

namespace jostle {

// For each of the model's tensors, whether it is the running mean or variance of a batch norm.
std::vector<bool> norm_statistics(const Model& model);

// Makes each such batch norm measure the batch that it is given, and store what it finds in place
// of its statistics.
void make_norms_recalibrate(Graph& graph);

}  // namespace jostle
