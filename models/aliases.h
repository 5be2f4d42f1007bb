// Exported graphs write in place and through views. These passes keep that from reaching weights
// and data, and from misleading rewrites.
#pragma once

#include "models/graph.h"

namespace jostle {

// For each value, the earliest value that it may share memory with.
std::vector<ValueId> alias_roots(const Graph& graph);

// For each value, whether a node may write to its memory.
std::vector<bool> written_values(const Graph& graph);

// Gives each forward pass its own copy of any weight or input that the graph writes to.
void copy_written_sources(Graph& graph);

// Replaces relu_, add_ and the like by their pure forms where nothing can see the difference.
void remove_private_writes(Graph& graph);

// Drops the nodes and weights that no output depends on.
void remove_dead_nodes(Graph& graph);

}  // namespace jostle
