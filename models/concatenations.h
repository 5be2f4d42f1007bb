#pragma once

#include "models/graph.h"

namespace jostle {

// Lets fused convolutions write straight into a concatenation along channels. Concatenations of
// some of its parts, such as DenseNet grows, become views of it. Those that must copy stay
// channels-last. `trials` run in lockstep.
void write_into_concatenations(Graph& graph, int64_t trials);

}  // namespace jostle
