// What the rewrites share for matching a pattern backwards from its last node.
#pragma once

#include "models/aliases.h"
#include "models/patterns.h"

namespace jostle {

// Each step takes kNoValue, or an empty node, for a failure before it, and passes that on.
class Matcher {
 public:
  explicit Matcher(Graph& graph) : graph_(graph), makers_(makers_of(graph)) {}

 protected:
  // The node that makes `value`, if it is one of `ops` with no factor on its second operand.
  const Node& made_by(ValueId value, std::initializer_list<std::string_view> ops) const;
  // The first operand of that node, if its second is `number`.
  ValueId operand_of(ValueId value, std::string_view op, double number) const;

  // These return `value` itself if no such node makes it.
  ValueId behind(ValueId value, std::initializer_list<std::string_view> ops) const;
  ValueId before_cast(ValueId value) const;

  const std::vector<int64_t>& sizes(ValueId value) const { return graph_.values[value].sizes; }
  bool is_last_axis(int64_t axis, ValueId value) const;
  // Whether they are floats of one dtype and the same known sizes, with at least one axis.
  bool is_like(ValueId value, ValueId other) const;

  // Its result has the dtype of its first argument.
  ValueId add(std::vector<Node>& nodes, const std::string& op, const std::string& overload,
              const std::vector<Argument>& arguments, const std::vector<int64_t>& shape);

  Graph& graph_;

 private:
  std::vector<Node*> makers_;
};

// Replaces each node with those that `replace` returns, if it returns any. Operands are then read
// later than they were, so a graph that writes in place is left alone.
template <class Patterns>
void replace_matches(Graph& graph, std::vector<Node> (Patterns::*replace)(const Node&)) {
  if (std::ranges::any_of(graph.nodes, &Node::writes)) return;
  Patterns patterns(graph);
  expand_nodes(graph, [&](const Node& node) { return (patterns.*replace)(node); });
  remove_dead_nodes(graph);
}

}  // namespace jostle
