#include "models/roles.h"

#include <numeric>

namespace jostle {
namespace {

constexpr int64_t kNoAxis = -1;

struct Use {
  Role role;
  int64_t output_axis = 0;  // negative counts from the last
  int64_t transposed_groups = 1;
};

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::optional<Use> use_by(const Node& node, const std::string& argument, size_t rank) {
  if (contains(node.op, "_norm") && (argument == "weight" || argument == "bias")) {
    return Use{Role::kNorm};
  }
  if (argument.starts_with("norm_")) return Use{Role::kNorm};  // of a fused transformer layer
  if (contains(argument, "bias") && !contains(argument, "attn")) return Use{Role::kBias};
  if (is_convolution(node) && argument == "weight") {
    const c10::IValue groups = node.constant("groups");
    return is_transposed_convolution(node) && groups.isInt()
               ? Use{Role::kConv, 1, std::max<int64_t>(groups.toInt(), 1)}
               : Use{Role::kConv};
  }
  if (contains(node.op, "embedding") && argument == "weight") return Use{Role::kEmbedding, 1};
  if (node.is({"aten::addmm", "aten::baddbmm", "aten::addmv"}) && argument == "self") {
    return Use{Role::kBias};
  }
  if (node.is({"aten::addmm", "aten::baddbmm", "aten::addmv", "aten::mm", "aten::bmm",
               "aten::matmul", "aten::mv"})) {
    const bool on_left = argument == "self" || argument == "mat" || argument.ends_with('1');
    return Use{Role::kLinear, on_left && rank > 1 ? -2 : -1};
  }
  if (argument == "params" || argument.starts_with("w_") || argument.starts_with("b_")) {
    return Use{rank > 1 ? Role::kLinear : Role::kBias};  // of a recurrent layer
  }
  if (node.is({"aten::linear", "aten::bilinear", "aten::_native_multi_head_attention",
               "aten::_transformer_encoder_layer_fwd"}) &&
      contains(argument, "weight")) {
    return Use{Role::kLinear};
  }
  if (node.is({"aten::einsum"}) && rank > 1) return Use{Role::kLinear};
  return std::nullopt;
}

// Whether the node's results are its first argument again, re-laid, cut up or cast.
bool passes_through(const Node& node) {
  return !node.arguments.empty() && !node.writes() &&
         (node.arguments[0].aliased || node.is({"aten::_to_copy", "aten::clone"}));
}

// For each axis of a view's result, the axis of the parameter that it runs along.
std::vector<int64_t> axes_after(const Node& node, const Graph& graph, ValueId input, ValueId result,
                                std::vector<int64_t> axes) {
  const auto rank = std::ssize(axes);
  const auto axis_at = [&](int64_t axis) { return static_cast<size_t>((axis + rank) % rank); };
  const auto& before = graph.values[input].size_expressions;
  const auto& after = graph.values[result].size_expressions;
  const auto order = node.integers("dims");
  if (rank > 1 && node.is({"aten::t", "aten::numpy_T", "aten::matrix_H"})) {
    std::ranges::reverse(axes);
  } else if (rank > 1 && node.is({"aten::mT"})) {
    std::swap(axes[rank - 1], axes[rank - 2]);
  } else if (rank > 0 && node.is({"aten::transpose"})) {
    std::swap(axes.at(axis_at(node.constant("dim0").toInt())),
              axes.at(axis_at(node.constant("dim1").toInt())));
  } else if (rank > 0 && node.is({"aten::permute"}) && order) {
    std::vector<int64_t> permuted;
    for (const int64_t axis : *order) permuted.push_back(axes.at(axis_at(axis)));
    return permuted;
  } else if (before.size() != after.size()) {
    // A reshape: an axis survives where its size does.
    std::vector<int64_t> kept;
    auto next = before.begin();
    for (const auto& size : after) {
      const auto match = size == "1" ? before.end() : std::find(next, before.end(), size);
      kept.push_back(match == before.end() ? kNoAxis : axes.at(match - before.begin()));
      if (match != before.end()) next = match + 1;
    }
    return kept;
  }
  return axes;
}

void record(ModelTensor& tensor, const Use& use, const std::vector<int64_t>& axes) {
  // Where uses disagree, as for a tied embedding, the earliest role in the list sets the channel.
  if (!axes.empty() && (tensor.roles.empty() || use.role < tensor.roles.front())) {
    const auto rank = std::ssize(axes);
    tensor.channel_axis = std::max<int64_t>(axes.at((use.output_axis + rank) % rank), 0);
    tensor.transposed_groups = tensor.sizes.empty() || tensor.sizes[0] % use.transposed_groups != 0
                                   ? 1
                                   : use.transposed_groups;
  }
  if (std::ranges::count(tensor.roles, use.role) == 0) {
    tensor.roles.insert(std::ranges::upper_bound(tensor.roles, use.role), use.role);
  }
}

}  // namespace

bool is_convolution(const Node& node) {
  return node.is({"aten::conv1d", "aten::conv2d", "aten::conv3d", "aten::convolution",
                  "aten::_convolution"}) ||
         node.op.starts_with("aten::conv_transpose");
}

bool is_transposed_convolution(const Node& node) {
  const c10::IValue transposed = node.constant("transposed");
  return node.op.starts_with("aten::conv_transpose") ||
         (transposed.isBool() && transposed.toBool());
}

std::vector<bool> views_of(const Graph& graph, ValueId source) {
  std::vector<bool> is_view(graph.values.size());
  is_view[source] = true;
  for (const Node& node : graph.nodes) {
    const ValueId input = passes_through(node) ? node.value(node.arguments[0].name) : kNoValue;
    if (input == kNoValue || !is_view[input]) continue;
    for (const ValueId result : node.results) is_view[result] = true;
  }
  return is_view;
}

void assign_roles(Model& model) {
  struct Origin {
    ModelTensor* tensor;
    std::vector<int64_t> axes;
  };
  const Graph& graph = model.graph;
  const std::vector<bool> sees_data = graph.downstream_of(graph.inputs);
  std::map<ValueId, Origin> origins;
  for (const WeightUse& weight : graph.weights) {
    ModelTensor& tensor = model.tensors[weight.tensor];
    Origin& origin = origins[weight.value] = {&tensor, std::vector<int64_t>(tensor.sizes.size())};
    std::iota(origin.axes.begin(), origin.axes.end(), 0);
  }
  for (const Node& node : graph.nodes) {
    for (const Argument& argument : node.arguments) {
      for (const Operand& item : argument.items) {
        const auto found = origins.find(item.value);
        if (found == origins.end()) continue;
        const auto& [tensor, axes] = found->second;
        // Weight norm and weight standardisation hand a layer its own weight, rescaled.
        const bool rescales = node.is({"aten::_weight_norm"}) ||
                              (node.is({"aten::batch_norm"}) && !sees_data[node.results.at(0)]);
        if (&argument == node.arguments.data() && (passes_through(node) || rescales)) {
          for (const ValueId result : node.results) {
            origins[result] = {tensor, axes_after(node, graph, item.value, result, axes)};
          }
        } else if (const auto use = use_by(node, argument.name, axes.size())) {
          record(*tensor, *use, axes);
        }
      }
    }
  }
  for (ModelTensor& tensor : model.tensors) {
    if (tensor.roles.empty()) tensor.roles = {Role::kOther};
  }
}

}  // namespace jostle
