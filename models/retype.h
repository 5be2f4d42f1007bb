#pragma once

#include "models/graph.h"

namespace jostle {

// Makes the graph compute in `dtype`, as if model.to(dtype) had been exported.
void retype(Graph& graph, at::ScalarType dtype);

}  // namespace jostle
