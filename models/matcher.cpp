#include "models/matcher.h"

#include "models/aten_nodes.h"

namespace jostle {

const Node& Matcher::made_by(ValueId value, std::initializer_list<std::string_view> ops) const {
  static const Node none;
  const Node* node = value != kNoValue ? makers_[value] : nullptr;
  return node != nullptr && node->is(ops) && !node->autocast &&
                 (node->find("alpha") == nullptr || node->constant("alpha") == c10::IValue(1))
             ? *node
             : none;
}

ValueId Matcher::operand_of(ValueId value, std::string_view op, double number) const {
  const Node& node = made_by(value, {op});
  const c10::IValue given = node.op.empty() ? c10::IValue() : node.constant(node.arguments[1].name);
  return given.isScalar() && std::abs(given.toScalar().toDouble() - number) < 1e-9
             ? node.value("self")
             : kNoValue;
}

ValueId Matcher::behind(ValueId value, std::initializer_list<std::string_view> ops) const {
  const ValueId source = made_by(value, ops).value("self");
  return source != kNoValue ? source : value;
}

ValueId Matcher::before_cast(ValueId value) const {
  const ValueId source = behind(value, {"aten::to", "aten::type_as"});
  return source != value && is_known_float(graph_.values[source]) &&
                 is_known_float(graph_.values[value])
             ? source
             : value;
}

bool Matcher::is_last_axis(int64_t axis, ValueId value) const {
  return axis == -1 || axis == std::ssize(sizes(value)) - 1;
}

bool Matcher::is_like(ValueId value, ValueId other) const {
  return value != kNoValue && other != kNoValue && is_known_float(graph_.values[value]) &&
         !sizes(value).empty() && sizes(value) == sizes(other) &&
         graph_.values[value].dtype == graph_.values[other].dtype;
}

ValueId Matcher::add(std::vector<Node>& nodes, const std::string& op, const std::string& overload,
                     const std::vector<Argument>& arguments, const std::vector<int64_t>& shape) {
  const ValueId result = graph_.add({graph_.values[arguments[0].items[0].value].dtype, {}, shape});
  nodes.push_back(aten_node(op, overload, arguments, result));
  return result;
}

}  // namespace jostle
