// Nodes that run through LibTorch's dispatcher, so that no operator needs code of its own.
#pragma once

#include "models/graph.h"

namespace jostle {

// Arguments go by name, or by position if they have none. Those left out take their defaults.
// Nothing is returned if LibTorch has no such operator.
std::optional<Node> find_aten_node(const std::string& op, const std::string& overload,
                                   const std::vector<Argument>& arguments);

// For operators that are known to exist.
Node aten_node(const std::string& op, const std::string& overload,
               const std::vector<Argument>& arguments, ValueId result);

bool draws_random_numbers(const Node& node);

// Makes the node run as it would inside torch.autocast, on whichever device its tensors are.
void run_under_autocast(Node& node, at::ScalarType dtype);

}  // namespace jostle
