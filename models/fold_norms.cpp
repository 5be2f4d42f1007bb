#include "models/fold_norms.h"

#include "kernels/backend.h"
#include "models/aliases.h"
#include "models/patterns.h"
#include "models/precision.h"
#include "models/roles.h"

namespace jostle {
namespace {

// The model tensor behind an argument, kNoTensor for None, or nothing if it is computed.
std::optional<int32_t> tensor_behind(const Node& node, std::string_view argument,
                                     const Graph& graph, const Model& model) {
  if (node.value(argument) == kNoValue) return kNoTensor;
  const WeightUse* weight = graph.weight_of(node.value(argument));
  if (weight == nullptr || weight->fold) return std::nullopt;
  const ModelTensor& tensor = model.tensors[weight->tensor];
  if (!has_storage(tensor.dtype) || tensor.size() == 0 || tensor.size() > INT32_MAX) {
    return std::nullopt;
  }
  return weight->tensor;
}

bool stays_finite(const FoldedNorm& fold, int32_t weight, const Model& model, double gain,
                  at::ScalarType dtype) {
  const int64_t channels = model.tensors[weight].sizes[0];
  const auto reach = [&](int32_t tensor, double absent) {
    return tensor == kNoTensor ? absent : gain * peak_of(model.pristine_tensor(tensor));
  };
  for (const int32_t tensor : {fold.gain, fold.shift, fold.conv_bias, fold.mean, fold.variance}) {
    if (tensor != kNoTensor && (model.tensors[tensor].size() != channels ||
                                !model.pristine_tensor(tensor).isfinite().all().item().toBool())) {
      return false;
    }
  }
  const at::Tensor deviation =
      (model.pristine_tensor(fold.variance).to(at::kDouble).add(fold.epsilon)).sqrt();
  const double scale = reach(fold.gain, 1) / deviation.min().item().toDouble();
  const double largest =
      scale * std::max(reach(weight, 0), reach(fold.conv_bias, 0) + reach(fold.mean, 0));
  return largest + reach(fold.shift, 0) < largest_finite(dtype);
}

void try_fold(Node& conv, Node& norm, Graph& graph, const Model& model, double gain) {
  const auto behind = [&](const Node& node, std::string_view argument) {
    return tensor_behind(node, argument, graph, model);
  };
  const auto weight = behind(conv, "weight");
  const std::array parts{behind(norm, "weight"), behind(norm, "bias"), behind(conv, "bias"),
                         behind(norm, "running_mean"), behind(norm, "running_var")};
  if (!weight || std::ranges::count(parts, std::optional<int32_t>()) != 0) return;
  const auto part = [&](size_t i) { return parts[i].value_or(kNoTensor); };
  const FoldedNorm fold{part(0), part(1), part(2),
                        part(3), part(4), norm.constant("eps").toDouble()};
  const Value weight_value = graph.values[conv.value("weight")];
  const bool batched = graph.values[conv.results[0]].sizes.size() == weight_value.sizes.size();
  if (!batched || fold.mean == kNoTensor || fold.variance == kNoTensor ||
      model.tensors[*weight].channel_axis != 0 ||
      !stays_finite(fold, *weight, model, gain, weight_value.dtype)) {
    return;
  }

  const ValueId scaled = graph.add(weight_value);
  const ValueId bias = graph.add({weight_value.dtype, {}, {weight_value.sizes[0]}});
  graph.weights.push_back({scaled, *weight, graph.folds.size()});
  graph.weights.push_back({bias, kNoTensor, graph.folds.size()});
  graph.folds.push_back(fold);
  argument_of(conv, "weight").items = {{scaled, {}}};
  argument_of(conv, "bias").items = {{bias, {}}};
  std::swap(conv.results[0], norm.results[0]);
}

}  // namespace

bool is_inference_norm(const Node& node) {
  const c10::IValue training = node.constant("training");
  return !node.autocast &&
         (node.is({"aten::_native_batch_norm_legit_no_training"}) ||
          (node.is({"aten::batch_norm"}) && training.isBool() && !training.toBool()));
}

void fold_batch_norms(Graph& graph, const Model& model, double gain) {
  const auto users = graph.users();
  for (Node& conv : graph.nodes) {
    if (!is_convolution(conv) || is_transposed_convolution(conv) || conv.autocast) continue;
    const auto& readers = users[conv.results.at(0)];
    if (readers.size() != 1 || readers[0] == graph.nodes.size()) continue;
    Node& norm = graph.nodes[readers[0]];
    if (is_inference_norm(norm) && norm.value("input") == conv.results[0] &&
        std::all_of(norm.results.begin() + 1, norm.results.end(),
                    [&](ValueId statistic) { return users[statistic].empty(); })) {
      try_fold(conv, norm, graph, model, gain);
    }
  }
  remove_dead_nodes(graph);
}

}  // namespace jostle
