#include "models/attention_masks.h"

#include <ATen/ops/equal.h>
#include <ATen/ops/ones.h>

#include "models/aliases.h"
#include "models/executor.h"
#include "models/patterns.h"

namespace jostle {

namespace {

enum class MaskKind : uint8_t { kOther, kOpen, kCausal };

// Undefined if it depends on more than sizes.
at::Tensor constant_value(Graph graph, ValueId value) {
  std::erase_if(graph.nodes,
                [](const Node& node) { return node.results.empty() && !node.writes(); });
  for (Node& node : graph.nodes) {
    if (!node.is({"aten::sym_size"}) || !node.constant("dim").isInt()) continue;
    const auto& sizes = graph.values[node.value("self")].sizes;
    const int64_t size =
        sizes[(node.constant("dim").toInt() + std::ssize(sizes)) % std::ssize(sizes)];
    if (size != kUnknownSize)
      node = {
          .op = node.op, .results = node.results, .run = [size](Stack& stack) { stack = {size}; }};
  }
  graph.outputs = {value};
  remove_dead_nodes(graph);
  const auto users = graph.users();
  if (!graph.weights.empty() ||
      std::ranges::any_of(graph.inputs, [&](ValueId input) { return !users[input].empty(); }))
    return {};
  return Executor(graph, {}, at::kCPU).run({});
}

MaskKind kind_of(const Graph& graph, ValueId mask) {
  constexpr uint64_t kLargest = 256 << 20;
  const Value& value = graph.values[mask];
  if (value.dtype != at::kBool || value.sizes.size() < 2 || !value.has_known_sizes() ||
      value.bytes() > kLargest)
    return MaskKind::kOther;
  const at::Tensor allowed = constant_value(graph, mask);
  if (!allowed.defined()) return MaskKind::kOther;
  const at::Tensor open = allowed.new_ones({allowed.size(-2), allowed.size(-1)});
  if (at::equal(allowed, open.expand_as(allowed))) return MaskKind::kOpen;
  const bool is_causal =
      allowed.size(-2) == allowed.size(-1) && at::equal(allowed, open.tril().expand_as(allowed));
  return is_causal ? MaskKind::kCausal : MaskKind::kOther;
}

// Without a mask, LibTorch's CPU kernel can turn a row of NaN scores into zeros.
void mask_again_on_cpu(Node& attention) {
  attention.run = [run = std::move(attention.run)](Stack& stack) {
    if (const at::Tensor queries = stack[0].toTensor(); queries.is_cpu()) {
      const at::Tensor open = at::ones({queries.size(-2), stack[1].toTensor().size(-2)}, at::kBool);
      stack[3] = std::exchange(stack[5], false).toBool() ? open.tril() : open;
    }
    run(stack);
  };
}

}  // namespace

void drop_plain_attention_masks(Graph& graph) {
  if (std::ranges::any_of(graph.nodes, &Node::writes)) return;
  std::map<ValueId, MaskKind> kinds;
  for (Node& attention : graph.nodes) {
    if (!attention.is({"aten::scaled_dot_product_attention"})) continue;
    const ValueId mask = attention.value("attn_mask");
    if (mask == kNoValue) continue;
    if (!kinds.contains(mask)) kinds[mask] = kind_of(graph, mask);
    if (kinds[mask] == MaskKind::kOther) continue;
    mask_again_on_cpu(attention);
    argument_of(attention, "attn_mask").items = {{}};
    if (kinds[mask] == MaskKind::kCausal)
      argument_of(attention, "is_causal").items = {{kNoValue, true}};
  }
  remove_dead_nodes(graph);
}

}  // namespace jostle
