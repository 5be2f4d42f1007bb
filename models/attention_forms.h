#pragma once

#include "models/graph.h"

namespace jostle {

// In 16 bits, attention that is spelled out as products and a softmax becomes one node, and keys
// that several heads share are not copied for each.
void join_attention(Graph& graph);

}  // namespace jostle
