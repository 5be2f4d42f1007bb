#include "models/simplify.h"

#include <set>

#include "models/aten_nodes.h"
#include "models/patterns.h"

namespace jostle {

namespace {

// The arguments that have a row for each of the result's, if no row of it depends on another.
std::vector<std::string> row_arguments(const Node& node, const Graph& graph) {
  if (node.autocast) return {};
  if (node.is({"aten::linear"}) || (node.is({"aten::layer_norm", "aten::rms_norm"}) &&
                                    node.find("normalized_shape")->items.size() == 1))
    return {"input"};
  if (node.is({"aten::gelu", "aten::relu", "aten::silu"})) return {"self"};
  if (!node.is({"aten::add"})) return {};
  for (const char* name : {"self", "other"}) {
    if (node.value(name) == kNoValue ||
        graph.values[node.value(name)].sizes != graph.values[node.results[0]].sizes)
      return {};
  }
  return {"self", "other"};
}

// Narrows what leads up to the select node at `end`.
void narrow_before(Graph& graph, size_t end, int64_t axis, int64_t position) {
  const auto users = graph.users();
  std::map<size_t, std::vector<std::string>> narrowed{{end, {"self"}}};
  const auto reads_rows = [&](size_t user, ValueId value) {
    return narrowed.contains(user) &&
           std::ranges::count(graph.nodes[user].inputs(), value) ==
               std::ranges::count(narrowed[user], value,
                                  [&](const auto& name) { return graph.nodes[user].value(name); });
  };
  std::set<ValueId> short_values;
  for (size_t i = end; i-- > 0;) {
    const auto arguments = row_arguments(graph.nodes[i], graph);
    if (arguments.empty()) continue;
    const ValueId result = graph.nodes[i].results[0];
    if (users[result].empty() ||
        !std::ranges::all_of(users[result], [&](size_t user) { return reads_rows(user, result); }))
      continue;
    narrowed[i] = arguments;
    short_values.insert(result);
  }
  if (short_values.empty()) return;

  for (const ValueId value : short_values) graph.values[value].sizes[axis] = 1;
  graph.nodes[end].arguments[2].items = {{kNoValue, 0}};
  for (auto entry = narrowed.rbegin(); entry != narrowed.rend(); ++entry) {
    std::vector<Node> cuts;
    for (Argument& argument : graph.nodes[entry->first].arguments) {
      if (std::ranges::count(entry->second, argument.name) == 0 ||
          short_values.contains(argument.items[0].value))
        continue;
      Value part = graph.values[argument.items[0].value];
      part.sizes[axis] = 1;
      const ValueId whole = std::exchange(argument.items[0].value, graph.add(part));
      cuts.push_back(aten_node("aten::narrow", "",
                               {Argument::of(whole), Argument::constant(axis),
                                Argument::constant(position), Argument::constant(1)},
                               argument.items[0].value));
    }
    graph.nodes.insert(graph.nodes.begin() + static_cast<ptrdiff_t>(entry->first), cuts.begin(),
                       cuts.end());
  }
}

}  // namespace

void remove_identities(Graph& graph) {
  const bool writes = std::ranges::any_of(graph.nodes, &Node::writes);
  rewrite_nodes(graph, [&](Node& node, const Run::Users& /*users*/) {
    const bool slices_all =
        node.is({"aten::slice"}) && graph.values[node.results[0]].has_known_sizes() &&
        graph.values[node.results[0]].sizes == graph.values[node.inputs()[0]].sizes;
    // Padding makes a copy, which matters only where something is written.
    const auto padding = node.is({"aten::pad"}) ? node.integers("pad") : std::nullopt;
    const bool pads_nothing =
        !writes && padding && std::ranges::all_of(*padding, std::logical_not());
    if (!slices_all && !pads_nothing &&
        !node.is({"aten::dropout", "aten::dropout_", "aten::feature_dropout"}))
      return;
    graph.replace_uses(node.results[0], node.inputs()[0]);
    node = {};
  });
}

void skip_unread_positions(Graph& graph) {
  if (std::ranges::any_of(graph.nodes, &Node::writes)) return;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& select = graph.nodes[i];
    if (!select.is({"aten::select"}) || !select.constant("dim").isInt() ||
        !select.constant("index").isInt())
      continue;
    const Value& sequence = graph.values[select.value("self")];
    const auto rank = std::ssize(sequence.sizes);
    const int64_t axis = (select.constant("dim").toInt() + rank) % rank;
    if (!is_known_float(sequence) || axis == rank - 1 || sequence.sizes[axis] == 1) continue;
    narrow_before(graph, i, axis, select.constant("index").toInt());
  }
}

}  // namespace jostle
