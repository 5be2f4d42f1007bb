#include "models/inference_check.h"

#include "models/aten_nodes.h"
#include "support/errors.h"

namespace jostle {
namespace {

bool is_false_or_zero(const c10::IValue& value) {
  return value.isScalar() && value.toScalar().toDouble() == 0;
}

// Dropout, attention and recurrent operators each have a switch or a rate that turns draws off.
bool draws_are_off(const Node& node) {
  const bool is_dropout = node.op.find("dropout") != std::string::npos;
  return std::ranges::any_of(
      std::array{"train", "training", "dropout", "dropout_p", "p"}, [&](std::string_view name) {
        return (name != "p" || is_dropout) && is_false_or_zero(node.constant(name));
      });
}

}  // namespace

void require_inference_only(const Graph& graph) {
  const std::vector<bool> sees_data = graph.downstream_of(graph.inputs);
  for (const Node& node : graph.nodes) {
    if (node.is({"aten::from_file", "aten::save", "aten::_print"}) ||
        node.find("filename") != nullptr) {
      refuse("it uses ", node.location(), ", which touches files. A model may only compute; ",
             "make that data a buffer, then export again.");
    }
    if (draws_random_numbers(node) && !draws_are_off(node)) {
      refuse("it has active dropout or other randomness (", node.location(),
             "), so its scores would not repeat. Call model.eval() before exporting.");
    }
    // Weight standardisation is a batch norm of weights, which is fine.
    const ValueId input = node.value("input");
    if (node.op.find("batch_norm") != std::string::npos && input != kNoValue && sees_data[input] &&
        (node.op.ends_with("with_update") ||
         (node.find("training") != nullptr && !is_false_or_zero(node.constant("training"))))) {
      refuse("its batch norm (", node.location(), ") uses the statistics of each batch, so ",
             "scores would depend on the batch size. Call model.eval() before exporting, and ",
             "keep track_running_stats=True.");
    }
  }
}

}  // namespace jostle
