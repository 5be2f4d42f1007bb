// Rewrites that bring linear layers, and what follows them, into the form that is fused.
#pragma once

#include "models/graph.h"

namespace jostle {

// A product with an [inputs, outputs] weight becomes a linear layer, without the views that GPT-2
// puts around it.
void turn_products_into_linear(Graph& graph);

// Where a linear layer's result is permuted, scaled by channel and added to, as in ConvNeXt, the
// permutation comes last.
void move_gains_to_linear(Graph& graph);

}  // namespace jostle
