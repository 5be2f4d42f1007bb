#pragma once

#include "models/graph.h"

namespace jostle {

// Refuses a graph that does more than compute each sample's outputs from its inputs and weights:
// one that touches files, draws random numbers or normalises by the statistics of a batch.
void require_inference_only(const Graph& graph);

}  // namespace jostle
