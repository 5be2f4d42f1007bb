#pragma once

#include "models/graph.h"

namespace jostle {

// Language models spell out some operators in small steps, each a pass over memory. These become
// one node: GELU as GPT-2 has it, and RMS norm, rotary embeddings and attention with shared keys as
// Llama has them.
void join_spelled_out_operators(Graph& graph);

}  // namespace jostle
