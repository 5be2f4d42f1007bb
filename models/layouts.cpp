#include "models/layouts.h"

#include "models/aten_nodes.h"
#include "models/fold_norms.h"
#include "models/patterns.h"
#include "models/roles.h"

namespace jostle {

namespace {

bool is_relaid(const WeightUse& weight, const Model& model) {
  const at::Tensor tensor = model.pristine_tensor(weight.tensor);
  return tensor.dim() == 4 || !tensor.is_contiguous();
}

}  // namespace

bool tolerates_new_layouts(const Graph& graph, const Model& model) {
  std::vector<ValueId> relaid;
  for (const WeightUse& weight : graph.weights) {
    if (is_relaid(weight, model)) relaid.push_back(weight.value);
  }
  for (const Node& node : graph.nodes) {
    if (!is_convolution(node) && !is_inference_norm(node) &&
        !node.is({"aten::linear", "aten::max_pool2d", "aten::avg_pool2d",
                  "aten::adaptive_avg_pool2d", "aten::mean"}))
      continue;
    const auto inputs = node.inputs();
    relaid.insert(relaid.end(), inputs.begin(), inputs.end());
  }
  const auto affected = graph.downstream_of(relaid);
  return std::ranges::none_of(graph.nodes, [&](const Node& node) {
    // Whether a write shows through a reshape depends on whether that had to copy.
    const bool sees_layout =
        node.writes() || node.op.starts_with("aten::as_strided") ||
        node.is({"aten::sym_stride", "aten::view_as_complex", "aten::_reshape_alias"}) ||
        (node.is({"aten::view"}) && (!node.overload.empty() || node.autocast));
    return sees_layout &&
           std::ranges::any_of(node.inputs(), [&](ValueId input) { return affected[input]; });
  });
}

void relax_views(Graph& graph) {
  for (Node& view : graph.nodes) {
    if (!view.is({"aten::view", "aten::_unsafe_view", "aten::view_as"}) || !view.overload.empty() ||
        view.autocast)
      continue;
    view.run = [](Stack& stack) {
      const at::Tensor& self = stack[0].toTensor();
      stack = {stack[1].isTensor() ? self.reshape_as(stack[1].toTensor())
                                   : self.reshape(stack[1].toIntVector())};
    };
  }
}

void restore_weight_layouts(Graph& graph, const Model& model) {
  for (const WeightUse& weight : graph.weights) {
    if (!is_relaid(weight, model)) continue;
    const ValueId plain = graph.add(graph.values[weight.value]);
    graph.replace_uses(weight.value, plain);
    graph.nodes.insert(
        graph.nodes.begin(),
        aten_node("aten::clone", "",
                  {Argument::of(weight.value), Argument::constant(at::MemoryFormat::Contiguous)},
                  plain));
  }
}

}  // namespace jostle
