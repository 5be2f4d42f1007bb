#include "models/fuse_rows.h"

#include <span>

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

bool is_short_attention(const Graph& graph, const Node& attention) {
  // The kernel's tiles are small. Longer sequences are left to the libraries' larger ones.
  constexpr int64_t kMostKeys = 256;
  const Value& queries = graph.values[attention.value("query")];
  const Value& keys = graph.values[attention.value("key")];
  return is_known_float(queries) && is_known_float(keys) && c10::elementSize(queries.dtype) == 2 &&
         queries.sizes.size() == 4 && keys.sizes.size() == 4 && keys.sizes[2] <= kMostKeys &&
         keys.sizes == graph.values[attention.value("value")].sizes &&
         keys.sizes[0] == queries.sizes[0] && queries.sizes[1] % keys.sizes[1] == 0 &&
         attention.constant("dropout_p") == c10::IValue(0.0) &&
         attention.constant("is_causal").isBool() && attention.value("scale") == kNoValue;
}

// ATen's operator remains for devices without the kernel, and takes a stack as more samples.
void prefer_own_attention(Node& attention) {
  attention.takes_stacks = true;
  attention.run = [run = std::move(attention.run),
                   scale = attention.constant("scale").toOptional<double>(),
                   causal = attention.constant("is_causal").toBool()](Stack& stack) {
    const at::Tensor queries = stack[0].toTensor();
    const at::Tensor fused =
        attend_in_one_kernel({.queries = queries,
                              .keys = stack[1].toTensor(),
                              .values = stack[2].toTensor(),
                              .scale = scale.value_or(1 / std::sqrt(queries.size(-1))),
                              .causal = causal,
                              .zeroes_empty_rows = true});
    if (fused.defined()) {
      stack = {fused};
      return;
    }
    const auto operands = std::span(stack).first(3);
    int64_t trials = 0;
    for (const c10::IValue& operand : operands) {
      if (operand.toTensor().dim() > 4) trials = operand.toTensor().size(0);
    }
    if (trials == 0) return run(stack);
    for (c10::IValue& operand : operands)
      operand = operand.toTensor().expand({trials, -1, -1, -1, -1}).flatten(0, 1);
    run(stack);
    stack[0] = stack[0].toTensor().unflatten(0, {trials, -1});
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
    } else if (node.is({"aten::scaled_dot_product_attention"})) {
      if (node.value("attn_mask") != kNoValue) {
        make_mask_dense(node);
      } else if (is_short_attention(graph, node)) {
        prefer_own_attention(node);
      }
    }
  });
}

}  // namespace jostle
