#include "models/retype.h"

#include "kernels/backend.h"
#include "models/aten_nodes.h"
#include "models/precision.h"

namespace jostle {
namespace {

void retype_constants(Node& node, at::ScalarType dtype) {
  for (Argument& argument : node.arguments) {
    for (Operand& item : argument.items) {
      if (argument.is_dtype && has_storage(item.constant.toScalarType())) item.constant = dtype;
      // Attention masks are filled with the lowest number of the dtype that was exported.
      if (item.constant.isDouble() && std::isfinite(item.constant.toDouble())) {
        const double limit = largest_finite(dtype);
        item.constant = std::clamp(item.constant.toDouble(), -limit, limit);
      }
    }
  }
}

}  // namespace

void retype(Graph& graph, at::ScalarType dtype) {
  const auto is_float = [&](ValueId value) { return has_storage(graph.values[value].dtype); };
  for (Value& value : graph.values) {
    if (has_storage(value.dtype)) value.dtype = dtype;
  }
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    retype_constants(node, dtype);
    // A float made from no float, as by torch.ones or by dividing integers, comes out as float32.
    const bool makes_float = node.results.size() == 1 && is_float(node.results[0]) &&
                             std::ranges::none_of(node.inputs(), is_float);
    if (makes_float && dtype != at::kFloat) {
      const ValueId result = node.results[0];
      Value uncast = graph.values[result];
      uncast.dtype = at::kFloat;
      const ValueId made = node.results[0] = graph.add(std::move(uncast));
      nodes.push_back(std::move(node));
      nodes.push_back(
          aten_node("aten::to", "dtype", {Argument::of(made), Argument::constant(dtype)}, result));
    } else {
      nodes.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(nodes);
}

}  // namespace jostle
