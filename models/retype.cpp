#include "models/retype.h"

#include <map>

#include "kernels/backend.h"
#include "models/aliases.h"
#include "models/aten_nodes.h"
#include "models/precision.h"
#include "models/taps.h"

namespace jostle {
namespace {

bool casts_to_named_dtype(const Node& node) {
  return node.is({"aten::to", "aten::_to_copy"}) && !node.constant("dtype").isNone();
}

bool is_cast(const Node& node) { return casts_to_named_dtype(node) || node.is({"aten::type_as"}); }

std::vector<ValueId> floats_among(std::vector<ValueId> values, const Graph& graph) {
  std::erase_if(values, [&](ValueId value) { return !has_storage(graph.values[value].dtype); });
  return values;
}

// Models compute what 16 bits cannot hold, such as sums of squares and rotary angles, between
// x.float() and a cast back. In an fp32 export the two casts look alike. So a value stays in fp32
// if it comes from casts and constants alone, and leads to another cast.
std::vector<bool> kept_in_fp32(const Graph& graph) {
  const auto written = written_values(graph);
  std::vector<bool> may_stay(graph.values.size());
  for (const Node& node : graph.nodes) {
    // Activation faults strike the dtype that the study runs in.
    if (node.autocast || node.is({kTapOperator})) continue;
    const bool is_wide = casts_to_named_dtype(node) ||
                         std::ranges::all_of(floats_among(node.inputs(), graph),
                                             [&](ValueId input) { return may_stay[input]; });
    for (const ValueId result : node.results) {
      may_stay[result] = is_wide && graph.values[result].dtype == at::kFloat && !written[result] &&
                         result != graph.outputs[0];
    }
  }
  std::vector<bool> kept(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::any_of(node->results, [&](ValueId result) { return kept[result]; })) {
      for (const ValueId value : node->results) kept[value] = may_stay[value];
      for (const ValueId value : node->inputs()) kept[value] = may_stay[value];
    } else if (is_cast(*node)) {
      kept[node->value("self")] = may_stay[node->value("self")];
    }
  }
  return kept;
}

void retype_constants(Node& node, at::ScalarType dtype, bool stays) {
  for (Argument& argument : node.arguments) {
    for (Operand& item : argument.items) {
      if (argument.is_dtype && !stays && has_storage(item.constant.toScalarType()))
        item.constant = dtype;
      // Attention masks are filled with the lowest number of the dtype that was exported.
      if (item.constant.isDouble() && std::isfinite(item.constant.toDouble())) {
        const double limit = largest_finite(dtype);
        item.constant = std::clamp(item.constant.toDouble(), -limit, stays ? INFINITY : limit);
      }
    }
  }
}

}  // namespace

void retype(Graph& graph, at::ScalarType dtype) {
  const auto kept =
      dtype == at::kFloat ? std::vector<bool>(graph.values.size()) : kept_in_fp32(graph);
  for (size_t value = 0; value < kept.size(); ++value) {
    if (has_storage(graph.values[value].dtype) && !kept[value]) graph.values[value].dtype = dtype;
  }
  const auto add_like = [&](ValueId value, at::ScalarType type) {
    Value other = graph.values[value];
    other.dtype = type;
    return graph.add(std::move(other));
  };
  std::vector<Node> nodes;
  const auto add_cast = [&](ValueId from, ValueId to) {
    nodes.push_back(
        aten_node("aten::to", "dtype", {Argument::of(from), Argument::constant(dtype)}, to));
    return to;
  };
  std::map<ValueId, ValueId> narrow_forms;
  const auto narrow_form = [&](ValueId value) {
    if (!narrow_forms.contains(value))
      narrow_forms[value] = add_cast(value, add_like(value, dtype));
    return narrow_forms[value];
  };

  for (Node& node : graph.nodes) {
    const bool stays =
        std::ranges::any_of(node.results, [&](ValueId result) { return kept[result]; });
    const auto results = floats_among(node.results, graph);
    retype_constants(node, dtype, stays);
    if (stays && is_cast(node) && graph.values[node.value("self")].dtype == dtype)
      narrow_forms[node.results[0]] = node.value("self");
    for (Argument& argument : node.arguments) {
      if (stays || results.empty() || (is_cast(node) && argument.name == "self")) continue;
      for (Operand& item : argument.items) {
        if (item.value != kNoValue && kept[item.value]) item.value = narrow_form(item.value);
      }
    }
    // A float made from no float, as by torch.ones or by dividing integers, comes out as float32.
    const bool makes_float = !stays && dtype != at::kFloat && node.results.size() == 1 &&
                             !results.empty() && floats_among(node.inputs(), graph).empty();
    if (makes_float) node.results[0] = add_like(results[0], at::kFloat);
    nodes.push_back(std::move(node));
    if (makes_float) add_cast(nodes.back().results[0], results[0]);
  }
  graph.nodes = std::move(nodes);
}

}  // namespace jostle
