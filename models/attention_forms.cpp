#include "models/attention_forms.h"

#include "kernels/row_operators.h"
#include "models/aten_nodes.h"
#include "models/matcher.h"

namespace jostle {

namespace {

class AttentionForms : public Matcher {
 public:
  using Matcher::Matcher;

  std::vector<Node> replace(const Node& last) {
    if (last.is({"aten::scaled_dot_product_attention"})) return with_shared_keys(last);
    return last.is({"aten::matmul"}) ? spelled_out(last) : std::vector<Node>{};
  }

 private:
  std::vector<Node> spelled_out(const Node& last) {
    const ValueId result = last.results[0];
    const Node& softmax = made_by(before_cast(last.value("self")), {"aten::softmax"});
    const ValueId logits = softmax.value("self");
    if (logits == kNoValue || sizes(logits).size() != 4 || !softmax.constant("dim").isInt() ||
        !is_last_axis(softmax.constant("dim").toInt(), logits) ||
        graph_.values[result].dtype == at::kFloat)
      return {};
    ValueId scores = logits;
    std::vector<const Node*> sums;
    for (;;) {
      const Node& step = made_by(scores, {"aten::add", "aten::view", "aten::reshape"});
      if (step.op.empty()) break;
      if (step.is({"aten::add"})) sums.push_back(&step);
      scores = step.value("self");
    }
    double scale = 1;
    const Node& product = made_by(before_scaling(scores, scale), {"aten::matmul"});
    const ValueId queries = before_scaling(product.value("self"), scale);
    const ValueId keys = product.value("other");
    const ValueId values = last.value("other");
    if (!is_like(scores, logits) || !is_like(queries, result)) return {};
    const std::vector<int64_t> shape = sizes(logits);
    const int64_t width = sizes(result).back();
    if (sizes(keys) != std::vector{shape[0], shape[1], width, shape[3]} ||
        sizes(values) != std::vector{shape[0], shape[1], shape[3], width} ||
        sizes(result) != std::vector{shape[0], shape[1], shape[2], width})
      return {};

    std::vector<Node> nodes;
    ValueId bias = kNoValue;
    for (const Node* sum : sums) {
      bias = with_term(nodes, bias, *sum, logits);
      if (bias == kNoValue) return {};
    }
    const auto run = [scale](Stack& stack) {
      stack = {attend({.queries = stack[0].toTensor(),
                       .keys = stack[1].toTensor().mT(),
                       .values = stack[2].toTensor(),
                       .bias = tensor_or_none(stack[3]),
                       .scale = scale})};
    };
    nodes.push_back({.op = "jostle::attention",
                     .arguments = {Argument::of(queries), Argument::of(keys), Argument::of(values),
                                   Argument::of(bias)},
                     .results = {result},
                     .run = run,
                     .temporary_bytes = 2 * graph_.values[logits].bytes(),
                     .takes_stacks = true});
    return nodes;
  }

  // Multiplies `scale` by the number that `value` has been scaled by, if any.
  ValueId before_scaling(ValueId value, double& scale) const {
    const Node& node = made_by(value, {"aten::mul", "aten::div"});
    if (!node.constant("other").isScalar() || node.find("rounding_mode") != nullptr) return value;
    const double number = node.constant("other").toScalar().toDouble();
    scale *= node.is({"aten::div"}) ? 1 / number : number;
    return node.value("self");
  }

  // `bias`, if there is one, plus what `sum` adds to the scores; kNoValue if that does not fit. The
  // sum may have split the samples into images and windows, as in Swin, to add the same to each
  // image.
  ValueId with_term(std::vector<Node>& nodes, ValueId bias, const Node& sum, ValueId logits) {
    const ValueId term = sum.value("other");
    const std::vector<int64_t> split = sizes(sum.results[0]);
    if (term == kNoValue || graph_.values[term].dtype != graph_.values[logits].dtype ||
        split.size() < 4 || split != sizes(sum.value("self")) ||
        !std::equal(split.end() - 3, split.end(), sizes(logits).begin() + 1))
      return kNoValue;
    std::vector<int64_t> shape = sizes(term);
    while (shape.size() > 4 && shape[0] == 1) shape.erase(shape.begin());
    while (shape.size() < 4) shape.insert(shape.begin(), 1);
    if (shape.size() > 4 || shape[3] != split.back()) return kNoValue;
    const ValueId shaped =
        add(nodes, "aten::reshape", "", {Argument::of(term), Argument::integers(shape)}, shape);
    if (bias == kNoValue) return shaped;
    const std::vector<int64_t> before = sizes(bias);
    if (std::min(shape[0], before[0]) != 1 && shape[0] != before[0]) return kNoValue;
    for (size_t axis = 0; axis < 4; ++axis) shape[axis] = std::max(shape[axis], before[axis]);
    return add(nodes, "aten::add", "Tensor", {Argument::of(bias), Argument::of(shaped)}, shape);
  }

  // LibTorch's fast kernels share keys and values between heads only in 16 bits and without a mask.
  std::vector<Node> with_shared_keys(Node attention) const {
    const ValueId keys = before_repeating_heads(attention.value("key"));
    const ValueId values = before_repeating_heads(attention.value("value"));
    if (!is_like(keys, values) || graph_.values[keys].dtype == at::kFloat ||
        attention.value("attn_mask") != kNoValue ||
        sizes(attention.value("query")) != sizes(attention.value("key")))
      return {};
    argument_of(attention, "key").items = {{keys, {}}};
    argument_of(attention, "value").items = {{values, {}}};
    argument_of(attention, "enable_gqa").items = {{kNoValue, true}};
    return {attention};
  }

  // The [batch, heads, positions, width] tensor of which `value` holds each head several times.
  ValueId before_repeating_heads(ValueId value) const {
    const ValueId expanded = made_by(value, {"aten::reshape"}).value("self");
    const Node& widening =
        made_by(made_by(expanded, {"aten::expand"}).value("self"), {"aten::unsqueeze"});
    if (widening.constant("dim") != c10::IValue(2) || sizes(expanded).size() != 5) return kNoValue;
    const ValueId shared = widening.value("self");
    std::vector<int64_t> shape = sizes(shared);
    if (shape.size() != 4) return kNoValue;
    shape[1] *= sizes(expanded)[2];
    return shape == sizes(value) ? shared : kNoValue;
  }
};

}  // namespace

void join_attention(Graph& graph) { replace_matches(graph, &AttentionForms::replace); }

}  // namespace jostle
