#pragma once

#include "models/graph.h"

namespace jostle {

// An exported transformer builds its mask in full, even where that depends on sizes alone. One that
// hides nothing is dropped, and a causal one becomes attention's own switch. The CPU keeps both.
void drop_plain_attention_masks(Graph& graph);

}  // namespace jostle
