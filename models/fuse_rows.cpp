#include "models/fuse_rows.h"

#include "kernels/row_operators.h"
#include "models/patterns.h"

namespace jostle {

namespace {

void fuse_linear(Graph& graph, const Run::Users& users, Node& linear) {
  const Value& input = graph.values[linear.value("input")];
  const ValueId bias = linear.value("bias");
  if (!is_known_float(input) || !is_known_float(graph.values[linear.results[0]]) ||
      graph.values[linear.value("weight")].sizes.size() != 2 ||
      (bias != kNoValue &&
       graph.values[bias].sizes != std::vector{graph.values[linear.results[0]].sizes.back()}))
    return;
  Node fused{.op = "jostle::linear", .arguments = linear.arguments};
  Run run(graph, users, linear);
  fused.arguments.push_back(Argument::of(run.take_gain(), "gain"));
  fused.arguments.push_back(Argument::of(run.take_residual(), "residual"));
  fused.run = [rank = std::ssize(input.sizes), activation = run.take_activation()](Stack& stack) {
    stack = {fused_linear({.input = stack[0].toTensor(),
                           .weight = stack[1].toTensor(),
                           .bias = tensor_or_none(stack[2]),
                           .residual = tensor_or_none(stack[4]),
                           .norm = {.gain = tensor_or_none(stack[3])},
                           .activation = activation},
                          rank)};
  };
  run.replace_with(std::move(fused));
}

void replace_layer_norm(const Graph& graph, Node& norm) {
  const Value& input = graph.values[norm.value("input")];
  if (!is_known_float(input) || norm.find("normalized_shape")->items.size() != 1 ||
      norm.value("weight") == kNoValue || !norm.constant("eps").isDouble())
    return;
  norm.run = [rank = std::ssize(input.sizes), epsilon = norm.constant("eps").toDouble(),
              centres = norm.is({"aten::layer_norm"})](Stack& stack) {
    stack = {layer_norm({.input = stack[0].toTensor(),
                         .gain = stack[2].toTensor(),
                         .shift = centres ? tensor_or_none(stack[3]) : at::Tensor(),
                         .epsilon = epsilon,
                         .centres = centres},
                        rank)};
  };
  norm.op = "jostle::layer_norm";
  norm.takes_stacks = true;
}

// Under vmap, a stack of tables would be copied whole. `indices` must be the same in every trial.
void look_up_in_place(Node& embedding) {
  embedding.takes_stacks = true;
  embedding.run = [run = std::move(embedding.run)](Stack& stack) {
    const at::Tensor table = stack[0].toTensor();
    if (table.dim() == 2) return run(stack);
    const at::Tensor indices = stack[1].toTensor();
    stack = {table.index_select(1, indices.flatten()).unflatten(1, indices.sizes())};
  };
}

// An expanded mask would send attention down LibTorch's slow path, which keeps every score.
void make_mask_dense(Node& attention) {
  attention.run = [run = std::move(attention.run)](Stack& stack) {
    stack[3] = stack[3].toTensor().contiguous();
    run(stack);
  };
}

}  // namespace

void fuse_row_operators(Graph& graph) {
  std::vector<ValueId> float_weights;
  for (const WeightUse& weight : graph.weights) {
    if (c10::isFloatingType(graph.values[weight.value].dtype))
      float_weights.push_back(weight.value);
  }
  const auto may_differ = graph.downstream_of(float_weights);
  rewrite_nodes(graph, [&](Node& node, const Run::Users& users) {
    if (node.is({"aten::linear"})) {
      fuse_linear(graph, users, node);
    } else if (node.is({"aten::layer_norm", "aten::rms_norm"})) {
      replace_layer_norm(graph, node);
    } else if (node.is({"aten::embedding"}) && !may_differ[node.value("indices")] &&
               !graph.values[node.value("indices")].sizes.empty()) {
      look_up_in_place(node);
    } else if (node.is({"aten::scaled_dot_product_attention"}) &&
               node.value("attn_mask") != kNoValue) {
      make_mask_dense(node);
    }
  });
}

}  // namespace jostle
