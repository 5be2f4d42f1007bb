#include "models/graph.h"

namespace jostle {

uint64_t Value::bytes() const {
  if (!is_tensor()) return 0;
  uint64_t bytes = c10::elementSize(dtype);
  for (const int64_t size : sizes) bytes *= std::abs(size);
  return bytes;
}

Argument Argument::of(ValueId value, std::string name) {
  return {.name = std::move(name), .items = {{value, {}}}};
}

Argument Argument::constant(c10::IValue constant, std::string name) {
  return {.name = std::move(name), .items = {{kNoValue, std::move(constant)}}};
}

Argument Argument::integers(const std::vector<int64_t>& numbers) {
  Argument list{.list_of = c10::IntType::get()};
  for (const int64_t number : numbers) list.items.push_back({kNoValue, number});
  return list;
}

bool Node::is(std::initializer_list<std::string_view> ops) const {
  return std::ranges::find(ops, op) != ops.end();
}

const Argument* Node::find(std::string_view name) const {
  const auto found = std::ranges::find(arguments, name, &Argument::name);
  return found == arguments.end() ? nullptr : &*found;
}

ValueId Node::value(std::string_view name) const {
  const Argument* argument = find(name);
  return argument != nullptr && !argument->list_of ? argument->items[0].value : kNoValue;
}

c10::IValue Node::constant(std::string_view name) const {
  const Argument* argument = find(name);
  return argument != nullptr && !argument->list_of ? argument->items[0].constant : c10::IValue();
}

std::optional<std::vector<int64_t>> Node::integers(std::string_view name) const {
  const Argument* argument = find(name);
  if (argument == nullptr) return std::nullopt;
  std::vector<int64_t> integers;
  for (const Operand& item : argument->items) {
    if (!item.constant.isInt()) return std::nullopt;
    integers.push_back(item.constant.toInt());
  }
  return integers;
}

std::vector<ValueId> Node::inputs() const {
  std::vector<ValueId> values;
  for (const Argument& argument : arguments) {
    for (const Operand& item : argument.items) {
      if (item.value != kNoValue) values.push_back(item.value);
    }
  }
  return values;
}

std::vector<ValueId> Node::written() const { return values_where(&Argument::written); }

std::vector<ValueId> Node::values_where(bool Argument::* flag) const {
  std::vector<ValueId> values;
  for (const Argument& argument : arguments) {
    for (const Operand& item : argument.items) {
      if (argument.*flag && item.value != kNoValue) values.push_back(item.value);
    }
  }
  return values;
}

bool Node::writes() const { return std::ranges::any_of(arguments, &Argument::written); }

std::string Node::location() const {
  return modules.empty() ? op : op + " in '" + modules.back() + "'";
}

ValueId Graph::add(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<std::vector<size_t>> Graph::users() const {
  std::vector<std::vector<size_t>> users(values.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const ValueId input : nodes[i].inputs()) users[input].push_back(i);
  }
  for (const ValueId output : outputs) users[output].push_back(nodes.size());
  return users;
}

std::vector<bool> Graph::downstream_of(const std::vector<ValueId>& sources) const {
  std::vector<bool> reached(values.size());
  for (const ValueId source : sources) reached[source] = true;
  for (const Node& node : nodes) {
    if (std::ranges::any_of(node.inputs(), [&](ValueId input) { return reached[input]; })) {
      for (const ValueId result : node.results) reached[result] = true;
    }
  }
  return reached;
}

void Graph::replace_uses(ValueId old_value, ValueId new_value) {
  for (Node& node : nodes) {
    for (Argument& argument : node.arguments) {
      for (Operand& item : argument.items) {
        if (item.value == old_value) item.value = new_value;
      }
    }
  }
  std::ranges::replace(outputs, old_value, new_value);
}

const WeightUse* Graph::weight_of(ValueId value) const {
  const auto found = std::ranges::find(weights, value, &WeightUse::value);
  return found == weights.end() ? nullptr : &*found;
}

}  // namespace jostle
