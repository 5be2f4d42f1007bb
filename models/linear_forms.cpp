#include "models/linear_forms.h"

#include "models/aten_nodes.h"
#include "models/matcher.h"

namespace jostle {

namespace {

class LinearForms : public Matcher {
 public:
  explicit LinearForms(Graph& graph) : Matcher(graph), users_(graph.users()) {}

  std::vector<Node> linear_for(const Node& last) {
    const Node* product = last.is({"aten::view", "aten::reshape"})
                              ? sole_maker(last.value("self"), {"aten::addmm"})
                              : &last;
    if (product == nullptr || !product->is({"aten::addmm", "aten::mm", "aten::matmul"})) return {};
    const bool adds = product->is({"aten::addmm"});
    ValueId input = product->arguments[adds ? 1 : 0].items[0].value;
    const ValueId weight = product->arguments[adds ? 2 : 1].items[0].value;
    const ValueId bias = adds ? product->value("self") : kNoValue;
    if (graph_.weight_of(weight) == nullptr || sizes(weight).size() != 2 ||
        !is_known_float(graph_.values[last.results[0]]) || !product->overload.empty())
      return {};
    if (adds && (product->constant("alpha") != c10::IValue(1) ||
                 product->constant("beta") != c10::IValue(1) ||
                 sizes(bias) != std::vector{sizes(weight)[1]}))
      return {};

    std::vector<Node> nodes;
    if (product != &last) {
      std::vector<int64_t> unflattened = sizes(last.results[0]);
      if (unflattened.empty() ||
          std::exchange(unflattened.back(), sizes(weight)[0]) != sizes(weight)[1])
        return {};
      const Node* flattening = sole_maker(input, {"aten::view", "aten::reshape"});
      if (flattening == nullptr || sizes(flattening->value("self")) != unflattened) return {};
      input = flattening->value("self");
    }
    const ValueId transposed =
        add(nodes, "aten::t", "", {Argument::of(weight)}, {sizes(weight)[1], sizes(weight)[0]});
    nodes.push_back(aten_node("aten::linear", "",
                              {Argument::of(input), Argument::of(transposed), Argument::of(bias)},
                              last.results[0]));
    return nodes;
  }

  std::vector<Node> permutation_last(const Node& sum) {
    if (!sum.is({"aten::add"}) || sum.constant("alpha") != c10::IValue(1)) return {};
    const auto [product, residual] = operands_of(sum, "aten::mul");
    if (product == nullptr) return {};
    const auto [permutation, gain] = operands_of(*product, "aten::permute");
    if (permutation == nullptr ||
        sole_maker(permutation->value("self"), {"aten::linear"}) == nullptr)
      return {};
    const ValueId rows = permutation->value("self");
    const std::vector<int64_t> shape = sizes(rows);
    const auto rank = std::ssize(shape);
    const auto order = permutation->integers("dims");
    if (!order || !is_known_float(graph_.values[rows]) ||
        graph_.values[gain].dtype != graph_.values[rows].dtype ||
        graph_.values[residual].dtype != graph_.values[rows].dtype ||
        sizes(residual) != sizes(permutation->results[0]))
      return {};
    std::vector<int64_t> inverse(rank);
    for (int64_t axis = 0; axis < rank; ++axis) inverse[((*order)[axis] + rank) % rank] = axis;
    std::vector<int64_t> by_channel(rank, 1);
    by_channel[inverse.back()] = shape.back();
    std::vector<int64_t> given = sizes(gain);
    while (std::ssize(given) < rank) given.insert(given.begin(), 1);
    if (given != by_channel) return {};

    std::vector<Node> nodes;
    const ValueId vector = add(nodes, "aten::reshape", "",
                               {Argument::of(gain), Argument::integers({-1})}, {shape.back()});
    const ValueId addend = add(nodes, "aten::permute", "",
                               {Argument::of(residual), Argument::integers(inverse)}, shape);
    const ValueId scaled =
        add(nodes, "aten::mul", "Tensor", {Argument::of(rows), Argument::of(vector)}, shape);
    const ValueId total =
        add(nodes, "aten::add", "Tensor", {Argument::of(scaled), Argument::of(addend)}, shape);
    nodes.push_back(aten_node("aten::permute", "",
                              {Argument::of(total), Argument::integers(*order)}, sum.results[0]));
    return nodes;
  }

 private:
  // The node that makes `value`, if it is one of `ops` and just one node reads that value.
  const Node* sole_maker(ValueId value, std::initializer_list<std::string_view> ops) const {
    const Node& maker = made_by(value, ops);
    return !maker.op.empty() && users_[value].size() == 1 ? &maker : nullptr;
  }

  // The `op` that makes one of the node's two operands, and the other operand.
  std::pair<const Node*, ValueId> operands_of(const Node& node, std::string_view op) const {
    const auto operands = node.inputs();
    for (size_t i = 0; i < 2 && operands.size() == 2; ++i) {
      if (const Node* maker = sole_maker(operands[i], {op})) return {maker, operands[1 - i]};
    }
    return {nullptr, kNoValue};
  }

  Run::Users users_;
};

}  // namespace

void turn_products_into_linear(Graph& graph) { replace_matches(graph, &LinearForms::linear_for); }

void move_gains_to_linear(Graph& graph) { replace_matches(graph, &LinearForms::permutation_last); }

}  // namespace jostle
