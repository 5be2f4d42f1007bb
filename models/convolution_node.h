// A fused convolution as a node of a graph.
#pragma once

#include <map>

#include "kernels/layers.h"
#include "models/graph.h"

namespace jostle {

inline constexpr const char* kFusedConvolution = "jostle::convolution";

// By the names of a Convolution's tensors. Those of its input's batch norm begin with "input_".
using Operands = std::map<std::string, ValueId>;

// `settings` gives all but the tensors.
Node convolution_node(const Operands& operands, const Convolution& settings);

// Null for any other node, and for one that writes into a buffer.
const Convolution* settings_of(const Node& node);

// `operands` are the values of such a node's arguments.
Convolution with_operands(Convolution settings, const c10::IValue* operands);

// Makes the node's result some channels of `buffer`.
void write_into(Node& convolution, ValueId buffer, int64_t first_channel, int64_t channels);

}  // namespace jostle
