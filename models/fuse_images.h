// Rewrites that keep images channels-last and pass over each as few times as they can.
#pragma once

#include "models/graph.h"

namespace jostle {

// Fuses convolution + batch norm + add + activation, with the batch norm or the gate before a 1×1
// convolution and the max pooling after a first one.
void fuse_image_operators(Graph& graph);

}  // namespace jostle
