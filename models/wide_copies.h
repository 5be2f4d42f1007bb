#pragma once

#include "models/graph.h"

namespace jostle {

// Copies that keep the last axis whole, such as Swin's windows and shifts, move 16 bytes at a time.
void widen_copies(Graph& graph);

}  // namespace jostle
