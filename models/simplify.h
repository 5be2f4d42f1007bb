// Rewrites that leave work out.
#pragma once

#include "models/graph.h"

namespace jostle {

// Dropout in eval mode and a slice of everything do nothing, but they stand between nodes that
// could be fused.
void remove_identities(Graph& graph);

// Turns 0.5 x (1 + tanh(√(2/π) (x + 0.044715 x³))), spelled out as GPT-2 has it, into one node.
void join_spelled_out_gelu(Graph& graph);

// Where only one position of a sequence is read, such as a class token, the layers before that work
// on each position alone compute just that one.
void skip_unread_positions(Graph& graph);

}  // namespace jostle
