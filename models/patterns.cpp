#include "models/patterns.h"

#include "kernels/backend.h"

namespace jostle {

namespace {

bool is_number(const c10::IValue& value, double number) {
  return value.isScalar() && value.toScalar().toDouble() == number;
}

Activation activation_of(const Node& node) {
  using enum Activation;
  static const std::map<std::string, Activation> plain{{"aten::relu", kRelu},
                                                       {"aten::relu6", kRelu6},
                                                       {"aten::sigmoid", kSigmoid},
                                                       {"aten::silu", kSilu},
                                                       {"aten::hardsigmoid", kHardsigmoid},
                                                       {"aten::hardswish", kHardswish}};
  if (node.is({"aten::gelu"}))
    return node.constant("approximate").toStringRef() == "tanh" ? kGeluTanh : kGelu;
  if (node.is({"aten::hardtanh"}) && is_number(node.constant("min_val"), 0) &&
      is_number(node.constant("max_val"), 6))
    return kRelu6;
  const auto found = plain.find(node.op);
  return found == plain.end() ? kNone : found->second;
}

}  // namespace

bool is_known_float(const Value& value) {
  return has_storage(value.dtype) && value.has_known_sizes() && value.bytes() > 0;
}

bool is_known_image(const Value& value) { return value.sizes.size() == 4 && is_known_float(value); }

Argument& argument_of(Node& node, std::string_view name) {
  return *std::ranges::find(node.arguments, name, &Argument::name);
}

std::vector<Node*> makers_of(Graph& graph) {
  std::vector<Node*> makers(graph.values.size());
  for (Node& node : graph.nodes) {
    for (const ValueId result : node.results) makers[result] = &node;
  }
  return makers;
}

Node* Run::next(std::initializer_list<std::string_view> ops) const {
  const auto& readers = users_[result()];
  if (readers.size() != 1 || readers[0] == graph_.nodes.size()) return nullptr;
  Node& reader = graph_.nodes[readers[0]];
  // A clamp gives the same whether it comes before or after an overflow.
  const Activation activation = activation_of(reader);
  if (graph_.may_overflow && activation != Activation::kRelu && activation != Activation::kRelu6)
    return nullptr;
  // Its operands are read later than they were, so nothing may be written in between.
  const bool fits = (ops.size() == 0 || reader.is(ops)) && !reader.autocast &&
                    std::none_of(last_, &reader, std::mem_fn(&Node::writes));
  return fits ? &reader : nullptr;
}

void Run::take(Node& node) { *std::exchange(last_, &node) = {}; }

ValueId Run::take_residual() {
  Node* add = next({"aten::add"});
  if (add == nullptr) return kNoValue;
  const ValueId other = add->value(add->value("self") == result() ? "other" : "self");
  if (other == kNoValue || !is_number(add->constant("alpha"), 1) ||
      graph_.values[other].sizes != graph_.values[result()].sizes ||
      graph_.values[other].dtype != graph_.values[result()].dtype)
    return kNoValue;
  take(*add);
  return other;
}

ValueId Run::take_gain() {
  Node* product = next({"aten::mul"});
  if (product == nullptr) return kNoValue;
  const ValueId gain = product->value(product->value("self") == result() ? "other" : "self");
  if (gain == kNoValue || graph_.values[gain].dtype != graph_.values[result()].dtype ||
      graph_.values[gain].sizes != std::vector{graph_.values[result()].sizes.back()})
    return kNoValue;
  take(*product);
  return gain;
}

Activation Run::take_activation() {
  Node* node = next({});
  const Activation activation = node != nullptr ? activation_of(*node) : Activation::kNone;
  if (activation != Activation::kNone) take(*node);
  return activation;
}

void Run::replace_with(Node fused) {
  fused.results = {result()};
  fused.modules = last_->modules;
  fused.takes_stacks = true;
  *last_ = std::move(fused);
}

void rewrite_nodes(Graph& graph, const std::function<void(Node&, const Run::Users&)>& rewrite) {
  const auto users = graph.users();
  for (Node& node : graph.nodes) {
    if (!node.autocast && !node.op.empty()) rewrite(node, users);
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op.empty(); });
}

void insert_nodes(Graph& graph, const std::multimap<size_t, Node>& insertions) {
  std::vector<Node> nodes;
  auto insertion = insertions.begin();
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (; insertion != insertions.end() && insertion->first == i; ++insertion)
      nodes.push_back(insertion->second);
    nodes.push_back(std::move(graph.nodes[i]));
  }
  graph.nodes = std::move(nodes);
}

void expand_nodes(Graph& graph, const std::function<std::vector<Node>(const Node&)>& expand) {
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    const std::vector<Node> expansion = node.autocast ? std::vector<Node>{} : expand(node);
    if (expansion.empty()) nodes.push_back(node);
    for (const Node& part : expansion) nodes.emplace_back(part).modules = node.modules;
  }
  graph.nodes = std::move(nodes);
}

}  // namespace jostle
