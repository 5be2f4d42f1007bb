// What it takes to run a graph on tensors that lie in memory otherwise than they did at export.
#pragma once

#include "models/model.h"

namespace jostle {

// False if the graph's meaning depends on how its activations lie in memory.
bool tolerates_new_layouts(const Graph& graph, const Model& model);

// A view that worked on the exported layout may need a copy on another.
void relax_views(Graph& graph);

// Hands the graph its weights as the export had them.
void restore_weight_layouts(Graph& graph, const Model& model);

}  // namespace jostle
