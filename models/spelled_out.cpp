#include "models/spelled_out.h"

#include <numbers>

#include "kernels/row_operators.h"
#include "models/aliases.h"
#include "models/aten_nodes.h"
#include "models/patterns.h"

namespace jostle {

namespace {

// Each pattern is matched backwards from its last node, and gives the nodes that replace that one.
// Every step takes kNoValue, or an empty node, for a failure before it.
class SpelledOut {
 public:
  explicit SpelledOut(Graph& graph) : graph_(graph), makers_(makers_of(graph)) {}

  std::vector<Node> join(const Node& last) const {
    if (last.is({"aten::scaled_dot_product_attention"})) return with_shared_keys(last);
    if (!last.is({"aten::mul", "aten::add"}) || !is_known_float(graph_.values[last.results[0]]))
      return {};
    const ValueId self = last.value("self");
    const ValueId other = last.value("other");
    if (last.is({"aten::add"})) return rotation(made_by(last.results[0], "aten::add"));
    auto joined = gelu(self, other, last.results[0]);
    if (joined.empty()) joined = rms_norm(self, other, last.results[0]);
    return joined.empty() ? rms_norm(other, self, last.results[0]) : joined;
  }

 private:
  // 0.5 x (1 + tanh(√(2/π) (x + 0.044715 x³)))
  std::vector<Node> gelu(ValueId half, ValueId rest, ValueId result) const {
    const ValueId x = operand_of(half, "aten::mul", 0.5);
    const Node& tanh = made_by(operand_of(rest, "aten::add", 1), "aten::tanh");
    const Node& sum = made_by(
        operand_of(tanh.value("self"), "aten::mul", std::sqrt(2 / std::numbers::pi)), "aten::add");
    if (!is_like(x, result) || sum.value("self") != x ||
        operand_of(operand_of(sum.value("other"), "aten::mul", 0.044715), "aten::pow", 3) != x)
      return {};
    return {aten_node("aten::gelu", "", {Argument::of(x), Argument::constant("tanh")}, result)};
  }

  // gain x / √(mean(x²) + ε), perhaps with casts to fp32 and back.
  std::vector<Node> rms_norm(ValueId gain, ValueId normalised, ValueId result) const {
    const Node& product = made_by(before_cast(normalised), "aten::mul");
    const Node& sum =
        made_by(made_by(product.value("other"), "aten::rsqrt").value("self"), "aten::add");
    const Node& mean = made_by(sum.value("self"), "aten::mean");
    const ValueId wide = operand_of(mean.value("self"), "aten::pow", 2);
    const ValueId x = before_cast(wide);
    if (!is_like(x, result) || product.value("self") != wide || gain == kNoValue) return {};
    const Value& input = graph_.values[x];
    const auto axes = mean.integers("dim");
    if (!axes || axes->size() != 1 || !is_last_axis(axes->front(), x) ||
        mean.constant("keepdim") != c10::IValue(true) || !sum.constant("other").isDouble() ||
        graph_.values[gain].dtype != input.dtype ||
        graph_.values[gain].sizes != std::vector{input.sizes.back()})
      return {};
    return {aten_node("aten::rms_norm", "",
                      {Argument::of(x), Argument::integers({input.sizes.back()}),
                       Argument::of(gain), Argument::constant(sum.constant("other"))},
                      result)};
  }

  // x cos + [-x₂, x₁] sin
  std::vector<Node> rotation(const Node& sum) const {
    const Node& kept = made_by(sum.value("self"), "aten::mul");
    const Node& turned = made_by(sum.value("other"), "aten::mul");
    const Node& halves = made_by(turned.value("self"), "aten::cat");
    const ValueId x = kept.value("self");
    const auto parts = halves.inputs();
    if (parts.size() != 2 || !is_like(x, sum.results[0]) || !halves.constant("dim").isInt() ||
        !is_last_axis(halves.constant("dim").toInt(), x) ||
        !is_half_of(made_by(parts[0], "aten::neg").value("self"), x, 1) ||
        !is_half_of(parts[1], x, 0))
      return {};
    Node fused{
        .op = "jostle::rotation",
        .arguments = {Argument::of(x)},
        .results = sum.results,
        .run =
            [](Stack& stack) {
              stack = {rotate(stack[0].toTensor(), stack[1].toTensor(), stack[2].toTensor())};
            },
        .takes_stacks = true};
    for (const ValueId factor : {kept.value("other"), turned.value("other")}) {
      if (factor == kNoValue || graph_.values[factor].dtype != graph_.values[x].dtype ||
          graph_.values[factor].sizes.size() != graph_.values[x].sizes.size())
        return {};
      fused.arguments.push_back(Argument::of(factor));
    }
    return {fused};
  }

  // LibTorch's fast kernels share keys and values between heads only in 16 bits and without a mask.
  std::vector<Node> with_shared_keys(Node attention) const {
    const ValueId keys = before_repeating_heads(attention.value("key"));
    const ValueId values = before_repeating_heads(attention.value("value"));
    if (!is_like(keys, values) || graph_.values[keys].dtype == at::kFloat ||
        attention.value("attn_mask") != kNoValue ||
        graph_.values[attention.value("query")].sizes !=
            graph_.values[attention.value("key")].sizes)
      return {};
    argument_of(attention, "key").items = {{keys, {}}};
    argument_of(attention, "value").items = {{values, {}}};
    argument_of(attention, "enable_gqa").items = {{kNoValue, true}};
    return {attention};
  }

  // The [batch, heads, positions, width] tensor of which `value` holds each head several times.
  ValueId before_repeating_heads(ValueId value) const {
    const ValueId expanded = made_by(value, "aten::reshape").value("self");
    const Node& widening =
        made_by(made_by(expanded, "aten::expand").value("self"), "aten::unsqueeze");
    if (widening.constant("dim") != c10::IValue(2) || graph_.values[expanded].sizes.size() != 5)
      return kNoValue;
    const ValueId shared = widening.value("self");
    std::vector<int64_t> sizes = graph_.values[shared].sizes;
    if (sizes.size() != 4) return kNoValue;
    sizes[1] *= graph_.values[expanded].sizes[2];
    return sizes == graph_.values[value].sizes ? shared : kNoValue;
  }

  // The node that makes `value`, if it is an `op` with no factor on its second operand.
  const Node& made_by(ValueId value, std::string_view op) const {
    static const Node none;
    const Node* node = value != kNoValue ? makers_[value] : nullptr;
    return node != nullptr && node->is({op}) && !node->autocast &&
                   (node->find("alpha") == nullptr || node->constant("alpha") == c10::IValue(1))
               ? *node
               : none;
  }

  // The first operand, if the second is `number`.
  ValueId operand_of(ValueId value, std::string_view op, double number) const {
    const Node& node = made_by(value, op);
    const c10::IValue given =
        node.op.empty() ? c10::IValue() : node.constant(node.arguments[1].name);
    return given.isScalar() && std::abs(given.toScalar().toDouble() - number) < 1e-9
               ? node.value("self")
               : kNoValue;
  }

  ValueId before_cast(ValueId value) const {
    for (const char* op : {"aten::to", "aten::type_as"}) {
      const ValueId source = made_by(value, op).value("self");
      if (source != kNoValue && is_known_float(graph_.values[source]) &&
          is_known_float(graph_.values[value]))
        return source;
    }
    return value;
  }

  bool is_like(ValueId value, ValueId other) const {
    return value != kNoValue && other != kNoValue && is_known_float(graph_.values[value]) &&
           !graph_.values[value].sizes.empty() &&
           graph_.values[value].sizes == graph_.values[other].sizes &&
           graph_.values[value].dtype == graph_.values[other].dtype;
  }

  bool is_last_axis(int64_t axis, ValueId value) const {
    return axis == -1 || axis == std::ssize(graph_.values[value].sizes) - 1;
  }

  bool is_half_of(ValueId part, ValueId whole, int which) const {
    const Node& slice = made_by(part, "aten::slice");
    const int64_t width = graph_.values[whole].sizes.back();
    return slice.value("self") == whole && 2 * graph_.values[part].sizes.back() == width &&
           slice.constant("step") == c10::IValue(1) &&
           slice.constant("start") == c10::IValue(which * width / 2);
  }

  const Graph& graph_;
  std::vector<Node*> makers_;
};

}  // namespace

void join_spelled_out_operators(Graph& graph) {
  if (std::ranges::any_of(graph.nodes, &Node::writes)) return;
  const SpelledOut patterns(graph);
  expand_nodes(graph, [&](const Node& node) { return patterns.join(node); });
  remove_dead_nodes(graph);
}

}  // namespace jostle
