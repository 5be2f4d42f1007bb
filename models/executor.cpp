#include "models/executor.h"

#include <ATen/ScalarOps.h>

#include "support/errors.h"

namespace jostle {

Executor::Executor(const Graph& graph, std::vector<at::Tensor> weights, at::Device device)
    : graph_(graph),
      weights_(std::move(weights)),
      device_(device),
      released_after_(graph.nodes.size() + 1) {
  const auto users = graph.users();
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId result : graph.nodes[i].results) {
      released_after_[users[result].empty() ? i : users[result].back()].push_back(result);
    }
  }
}

at::Tensor Executor::run(const std::vector<at::Tensor>& inputs) const {
  std::vector<c10::IValue> values(graph_.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph_.inputs[i]] = inputs[i];
  for (size_t i = 0; i < weights_.size(); ++i) values[graph_.weights[i].value] = weights_[i];

  std::vector<c10::IValue> stack;
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    const Node& node = graph_.nodes[i];
    for (const Argument& argument : node.arguments) stack.push_back(evaluate(argument, values));
    try {
      node.run(stack);
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::AcceleratorError&) {
      throw;
    } catch (const c10::Error& error) {
      refuse("the model cannot run on this data: ", node.location(),
             " failed: ", first_line(error.msg()),
             " Check the data's sizes and values, and run.precision.");
    }
    size_t next = 0;
    for (const c10::IValue& returned : stack) {
      for (const c10::IValue& result :
           returned.isList() ? returned.toListRef() : c10::ArrayRef(returned)) {
        if (next < node.results.size()) values[node.results[next++]] = result;
      }
    }
    stack.clear();
    for (const ValueId done : released_after_[i]) values[done] = c10::IValue();
  }
  return values[graph_.outputs[0]].toTensor();
}

c10::IValue Executor::evaluate(const Argument& argument,
                               const std::vector<c10::IValue>& values) const {
  const auto value_of = [&](const Operand& item) -> c10::IValue {
    const c10::IValue& value = item.value == kNoValue ? item.constant : values[item.value];
    if (value.isDevice()) return device_;
    if (argument.wants_tensor && value.isScalar()) {
      return at::native::wrapped_scalar_tensor(value.toScalar());
    }
    return value;
  };
  if (!argument.list_of) return value_of(argument.items[0]);
  c10::impl::GenericList list(argument.list_of);
  for (const Operand& item : argument.items) list.push_back(value_of(item));
  return list;
}

}  // namespace jostle
