#pragma once

#include "models/graph.h"

namespace jostle {

// Joins a fused convolution with the 1×1 shortcut that is added to it, and with a narrow 1×1 that
// reads it. See ConvolutionGroup.
void group_convolutions(Graph& graph);

}  // namespace jostle
