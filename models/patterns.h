// What the rewrites share for finding runs of nodes and joining them.
#pragma once

#include <map>

#include "kernels/activation.h"
#include "models/graph.h"

namespace jostle {

using Stack = std::vector<c10::IValue>;

inline at::Tensor tensor_or_none(const c10::IValue& value) {
  return value.isNone() ? at::Tensor() : value.toTensor();
}

// Of a floating-point dtype that the kernels read, with known sizes, and not empty.
bool is_known_float(const Value& value);

bool is_known_image(const Value& value);

// The node must have an argument of that name.
Argument& argument_of(Node& node, std::string_view name);

// For each value, the node that makes it, or null.
std::vector<Node*> makers_of(Graph& graph);

// Grows a run of nodes from its first, taking in each sole reader of the latest result that fits.
class Run {
 public:
  using Users = std::vector<std::vector<size_t>>;
  Run(Graph& graph, const Users& users, Node& first)
      : graph_(graph), users_(users), last_(&first) {}

  ValueId result() const { return last_->results[0]; }
  // The one node that reads the result, if it is one of `ops`.
  Node* next(std::initializer_list<std::string_view> ops) const;
  void take(Node& node);

  // These take in what they find. The first two return the other operand, or kNoValue.
  ValueId take_residual();
  ValueId take_gain();  // a vector that multiplies the last axis
  Activation take_activation();

  // The fused node takes the place of the last one, where all its operands exist.
  void replace_with(Node fused);

 private:
  Graph& graph_;
  const Users& users_;
  Node* last_;
};

// Calls `rewrite` with each node outside autocast regions, then drops the nodes that were taken in.
void rewrite_nodes(Graph& graph, const std::function<void(Node&, const Run::Users&)>& rewrite);

// Puts each node before the one that is at its position now.
void insert_nodes(Graph& graph, const std::multimap<size_t, Node>& insertions);

// Replaces each node outside autocast regions with those that `expand` returns, if it returns any.
void expand_nodes(Graph& graph, const std::function<std::vector<Node>(const Node&)>& expand);

}  // namespace jostle
