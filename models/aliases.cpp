#include "models/aliases.h"

#include <numeric>

#include "models/aten_nodes.h"

namespace jostle {
namespace {

// The same node without the write, if it would give the same result.
std::optional<Node> pure_form(const Node& node, const Graph& graph) {
  const ValueId self = node.value("self");
  if (!node.op.ends_with('_') || node.autocast || node.results.size() != 1 || self == kNoValue ||
      node.written() != std::vector{self}) {
    return std::nullopt;
  }
  // An in-place result keeps the dtype of `self`; a pure one may be promoted.
  for (const ValueId input : node.inputs()) {
    const Value& value = graph.values[input];
    if (value.is_tensor() && value.dtype != graph.values[self].dtype) return std::nullopt;
  }
  auto pure = find_aten_node(node.op.substr(0, node.op.size() - 1), node.overload, node.arguments);
  const bool compares =
      node.is({"aten::eq_", "aten::ne_", "aten::lt_", "aten::le_", "aten::gt_", "aten::ge_"}) ||
      node.op.starts_with("aten::logical_");
  if (!pure || compares) return std::nullopt;
  pure->results = node.results;
  pure->modules = node.modules;
  return pure;
}

}  // namespace

std::vector<ValueId> alias_roots(const Graph& graph) {
  std::vector<ValueId> roots(graph.values.size());
  std::iota(roots.begin(), roots.end(), 0);
  const auto root_of = [&](ValueId value) {
    while (roots[value] != value) value = roots[value] = roots[roots[value]];
    return value;
  };
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.values_where(&Argument::aliased)) {
      for (const ValueId result : node.results) roots[root_of(result)] = root_of(input);
    }
  }
  for (ValueId value = 0; value < std::ssize(roots); ++value) roots[value] = root_of(value);
  return roots;
}

std::vector<bool> written_values(const Graph& graph) {
  const auto roots = alias_roots(graph);
  std::vector<bool> written(roots.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId value : node.written()) written[roots[value]] = true;
  }
  for (size_t value = 0; value < roots.size(); ++value) written[value] = written[roots[value]];
  return written;
}

void copy_written_sources(Graph& graph) {
  const auto written = written_values(graph);
  std::vector<ValueId> sources = graph.inputs;
  for (const WeightUse& weight : graph.weights) sources.push_back(weight.value);
  for (const ValueId source : sources) {
    if (!written[source]) continue;
    const ValueId copy = graph.add(graph.values[source]);
    graph.replace_uses(source, copy);
    graph.nodes.insert(graph.nodes.begin(),
                       aten_node("aten::clone", "", {Argument::of(source)}, copy));
  }
}

void remove_private_writes(Graph& graph) {
  const auto roots = alias_roots(graph);
  const auto users = graph.users();
  // By root: the last node to read any of its aliases that have been made so far.
  std::vector<size_t> last_read(graph.values.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    Node& node = graph.nodes[i];
    if (auto pure = pure_form(node, graph); pure && last_read[roots[node.value("self")]] <= i) {
      node = std::move(*pure);
    }
    for (const ValueId result : node.results) {
      size_t& last = last_read[roots[result]];
      if (!users[result].empty()) last = std::max(last, users[result].back());
    }
  }
}

void remove_dead_nodes(Graph& graph) {
  const auto roots = alias_roots(graph);
  std::vector<bool> needed(graph.values.size());
  std::vector<bool> memory_needed(graph.values.size());
  const auto need = [&](ValueId value) { needed[value] = memory_needed[roots[value]] = true; };
  std::ranges::for_each(graph.outputs, need);
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool checks_a_size = node->is({"aten::_assert_scalar"});
    if (checks_a_size ||
        std::ranges::any_of(node->results, [&](ValueId result) { return needed[result]; }) ||
        std::ranges::any_of(node->written(),
                            [&](ValueId value) { return memory_needed[roots[value]]; })) {
      std::ranges::for_each(node->inputs(), need);
      kept.push_back(std::move(*node));
    }
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(graph.weights, [&](const WeightUse& weight) { return !needed[weight.value]; });
}

}  // namespace jostle
