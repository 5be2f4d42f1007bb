#pragma once

#include "models/model.h"

namespace jostle {

// Reads each tensor's roles and channel axis from the operators that consume it.
void assign_roles(Model& model);

bool is_convolution(const Node& node);
bool is_transposed_convolution(const Node& node);

// The graph's values that are `source` seen through views and casts, `source` included.
std::vector<bool> views_of(const Graph& graph, ValueId source);

}  // namespace jostle
