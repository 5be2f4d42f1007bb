#include "models/spelled_out.h"

#include <numbers>

#include "kernels/row_operators.h"
#include "models/aten_nodes.h"
#include "models/matcher.h"

namespace jostle {

namespace {

class SpelledOut : public Matcher {
 public:
  using Matcher::Matcher;

  std::vector<Node> replace(const Node& last) {
    if (last.results.size() != 1 || !is_known_float(graph_.values[last.results[0]])) return {};
    const ValueId result = last.results[0];
    if (last.is({"aten::add"})) return rotation(made_by(result, {"aten::add"}));
    if (last.is({"aten::view", "aten::reshape"}))
      return channel_shuffle(last.value("self"), result);
    if (!last.is({"aten::mul"})) return {};
    const ValueId left = last.value("self");
    const ValueId right = last.value("other");
    auto joined = gelu(left, right, result);
    if (joined.empty()) joined = rms_norm(left, right, result);
    return joined.empty() ? rms_norm(right, left, result) : joined;
  }

 private:
  // 0.5 x (1 + tanh(√(2/π) (x + 0.044715 x³)))
  std::vector<Node> gelu(ValueId half, ValueId rest, ValueId result) const {
    const ValueId x = operand_of(half, "aten::mul", 0.5);
    const Node& tanh = made_by(operand_of(rest, "aten::add", 1), {"aten::tanh"});
    const Node& sum =
        made_by(operand_of(tanh.value("self"), "aten::mul", std::sqrt(2 / std::numbers::pi)),
                {"aten::add"});
    if (!is_like(x, result) || sum.value("self") != x ||
        operand_of(operand_of(sum.value("other"), "aten::mul", 0.044715), "aten::pow", 3) != x)
      return {};
    return {aten_node("aten::gelu", "", {Argument::of(x), Argument::constant("tanh")}, result)};
  }

  // gain x / √(mean(x²) + ε), perhaps with casts to fp32 and back.
  std::vector<Node> rms_norm(ValueId gain, ValueId normalised, ValueId result) const {
    const Node& product = made_by(before_cast(normalised), {"aten::mul"});
    const Node& sum =
        made_by(made_by(product.value("other"), {"aten::rsqrt"}).value("self"), {"aten::add"});
    const Node& mean = made_by(sum.value("self"), {"aten::mean"});
    const ValueId wide = operand_of(mean.value("self"), "aten::pow", 2);
    const ValueId x = before_cast(wide);
    if (!is_like(x, result) || product.value("self") != wide || gain == kNoValue) return {};
    const Value& input = graph_.values[x];
    const auto axes = mean.integers("dim");
    if (!axes || axes->size() != 1 || !is_last_axis(axes->front(), x) ||
        mean.constant("keepdim") != c10::IValue(true) || !sum.constant("other").isDouble() ||
        graph_.values[gain].dtype != input.dtype || sizes(gain) != std::vector{input.sizes.back()})
      return {};
    return {aten_node("aten::rms_norm", "",
                      {Argument::of(x), Argument::integers({input.sizes.back()}),
                       Argument::of(gain), Argument::constant(sum.constant("other"))},
                      result)};
  }

  // x cos + [-x₂, x₁] sin
  std::vector<Node> rotation(const Node& sum) const {
    const Node& kept = made_by(sum.value("self"), {"aten::mul"});
    const Node& turned = made_by(sum.value("other"), {"aten::mul"});
    const Node& halves = made_by(turned.value("self"), {"aten::cat"});
    const ValueId x = kept.value("self");
    const auto parts = halves.inputs();
    if (parts.size() != 2 || !is_like(x, sum.results[0]) || !halves.constant("dim").isInt() ||
        !is_last_axis(halves.constant("dim").toInt(), x) ||
        !is_half_of(made_by(parts[0], {"aten::neg"}).value("self"), x, 1) ||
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
          sizes(factor).size() != sizes(x).size())
        return {};
      fused.arguments.push_back(Argument::of(factor));
    }
    return {fused};
  }

  // As it is written, it would take the images out of channels-last and back.
  std::vector<Node> channel_shuffle(ValueId groups, ValueId result) {
    const Node& swap = made_by(behind(groups, {"aten::contiguous"}), {"aten::transpose"});
    const ValueId images =
        made_by(swap.value("self"), {"aten::view", "aten::reshape"}).value("self");
    if (!is_like(images, result) || sizes(images).size() != 4 ||
        swap.constant("dim0") != c10::IValue(1) || swap.constant("dim1") != c10::IValue(2))
      return {};
    const std::vector<int64_t> split = sizes(swap.value("self"));
    const std::vector<int64_t> whole = sizes(images);
    if (split.size() != 5 ||
        whole != std::vector{split[0], split[1] * split[2], split[3], split[4]})
      return {};
    std::vector<Node> nodes;
    const ValueId pixels =
        add(nodes, "aten::permute", "", {swap.arguments[0], Argument::integers({0, 3, 4, 2, 1})},
            {split[0], split[3], split[4], split[2], split[1]});
    const ValueId shuffled =
        add(nodes, "aten::flatten", "using_ints", {Argument::of(pixels), Argument::constant(3)},
            {whole[0], whole[2], whole[3], whole[1]});
    nodes.push_back(aten_node("aten::permute", "",
                              {Argument::of(shuffled), Argument::integers({0, 3, 1, 2})}, result));
    return nodes;
  }

  bool is_half_of(ValueId part, ValueId whole, int which) const {
    const Node& slice = made_by(part, {"aten::slice"});
    const int64_t width = sizes(whole).back();
    return slice.value("self") == whole && 2 * sizes(part).back() == width &&
           slice.constant("step") == c10::IValue(1) &&
           slice.constant("start") == c10::IValue(which * width / 2);
  }
};

}  // namespace

void join_spelled_out_operators(Graph& graph) { replace_matches(graph, &SpelledOut::replace); }

}  // namespace jostle
