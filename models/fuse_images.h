// Rewrites that keep images channels-last and pass over each as few times as they can.
#pragma once

#include "models/graph.h"

namespace jostle {

inline constexpr const char* kFusedConvolution = "jostle::convolution";

// False if the graph's meaning depends on how its activations lie in memory.
bool tolerates_new_layouts(const Graph& graph);

// A view that worked on the exported layout may need a copy on another.
void relax_views(Graph& graph);

// Fuses convolution + batch norm + add + activation, and a first layer's max pooling too. Lets
// convolutions write straight into a concatenation. `trials` run in lockstep.
void fuse_image_operators(Graph& graph, int64_t trials);

}  // namespace jostle
