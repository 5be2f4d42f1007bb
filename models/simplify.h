// Rewrites that leave work out.
#pragma once

#include "models/graph.h"

namespace jostle {

// Dropout in eval mode, a slice of everything and padding by zero do nothing, but they stand
// between nodes that could be fused.
void remove_identities(Graph& graph);

// Where only one position of a sequence is read, such as a class token, the layers before that work
// on each position alone compute just that one.
void skip_unread_positions(Graph& graph);

}  // namespace jostle
