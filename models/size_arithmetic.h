// Dynamic sizes: the Python arithmetic that computes them at run time, and the SymPy expressions
// that describe them beforehand.
#pragma once

#include <map>

#include "models/graph.h"

namespace jostle {

// For a target such as "_operator.mul" or "torch.sym_max".
std::optional<Function> find_size_function(const std::string& target);

using Symbols = std::map<std::string, int64_t>;

// The name, if the expression is one symbol and nothing more.
std::optional<std::string> as_symbol(const std::string& expression);

// kUnknownSize if it needs a symbol or a function that is not known.
int64_t evaluate_size(const std::string& expression, const Symbols& symbols);

void resolve_sizes(Graph& graph, const Symbols& symbols);

}  // namespace jostle
