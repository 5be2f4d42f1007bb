#include "models/recalibration.h"

#include <ATen/ops/batch_norm.h>

#include "models/fold_norms.h"

namespace jostle {
namespace {

bool has_statistics(const Node& node, const Graph& graph) {
  return is_inference_norm(node) && graph.weight_of(node.value("running_mean")) != nullptr &&
         graph.weight_of(node.value("running_var")) != nullptr;
}

}  // namespace

std::vector<bool> norm_statistics(const Model& model) {
  std::vector<bool> statistics(model.tensors.size());
  for (const Node& node : model.graph.nodes) {
    if (!has_statistics(node, model.graph)) continue;
    for (const char* name : {"running_mean", "running_var"}) {
      statistics[model.graph.weight_of(node.value(name))->tensor] = true;
    }
  }
  return statistics;
}

void make_norms_recalibrate(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!has_statistics(node, graph)) continue;
    node.op = "jostle::recalibrating_norm";
    node.run = [epsilon = node.constant("eps").toDouble()](std::vector<c10::IValue>& stack) {
      const auto tensor = [&](size_t i) { return stack[i].toOptional<at::Tensor>(); };
      // cuDNN's training kernels may sum in a varying order.
      stack = {at::batch_norm(stack[0].toTensor(), tensor(1), tensor(2), tensor(3), tensor(4),
                              /*training=*/true,
                              /*momentum=*/1, epsilon, /*cudnn_enabled=*/false)};
    };
  }
}

}  // namespace jostle
