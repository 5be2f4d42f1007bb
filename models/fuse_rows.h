// Rewrites for the layers that work along the last axis, as in a transformer.
#pragma once

#include "models/graph.h"

namespace jostle {

// Fuses linear + add + activation, and replaces layer norm, RMS norm and embedding.
void fuse_row_operators(Graph& graph);

}  // namespace jostle
