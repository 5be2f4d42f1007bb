#pragma once

#include "models/graph.h"

namespace jostle {

// Models spell out some operators in small steps, each a pass over memory: GELU as GPT-2 has it,
// RMS norm and rotary embeddings as Llama has them, and ShuffleNet's shuffle. Each becomes one
// pass.
void join_spelled_out_operators(Graph& graph);

}  // namespace jostle
