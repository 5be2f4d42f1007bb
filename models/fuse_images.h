// Rewrites that keep images channels-last and pass over each as few times as they can.
#pragma once

#include "models/graph.h"

namespace jostle {

inline constexpr const char* kFusedConvolution = "jostle::convolution";

// False if the graph's meaning depends on how its images lie in memory.
bool tolerates_channels_last(const Graph& graph);

// Fuses convolution + add + ReLU, lets convolutions write straight into a concatenation, and
// replaces max pooling.
void fuse_image_operators(Graph& graph);

}  // namespace jostle
