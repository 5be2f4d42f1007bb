#include "models/executor.h"

#include <ATen/ScalarOps.h>

#include "models/lockstep.h"
#include "models/taps.h"
#include "support/errors.h"

namespace jostle {

Executor::Executor(const Graph& graph, std::vector<at::Tensor> weights, at::Device device,
                   int64_t trials)
    : graph_(graph),
      weights_(std::move(weights)),
      device_(device),
      released_after_(graph.nodes.size() + 1),
      data_nodes_(CutFinder(graph).data_nodes()),
      trials_(trials),
      stacked_(graph.values.size()) {
  for (size_t i = 0; i < weights_.size() && trials_ > 1; ++i) {
    const ValueId value = graph.weights[i].value;
    stacked_[value] = weights_[i].dim() > std::ssize(graph.values[value].sizes);
  }
  if (trials_ > 1) spread_stacking(graph, stacked_);

  const auto users = graph.users();
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId result : graph.nodes[i].results) {
      released_after_[users[result].empty() ? i : users[result].back()].push_back(result);
    }
  }
}

at::Tensor Executor::run(const std::vector<at::Tensor>& inputs, const PassOptions& options) const {
  Values values(graph_.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph_.inputs[i]] = inputs[i];
  for (size_t i = 0; i < weights_.size(); ++i) values[graph_.weights[i].value] = weights_[i];
  for (size_t i = 0; i < options.kept.size(); ++i) values[options.from->kept[i]] = options.kept[i];

  const size_t first = options.from != nullptr ? options.from->node : 0;
  at::Tensor output;
  for (size_t i = 0; i <= graph_.nodes.size(); ++i) {
    if (i == graph_.nodes.size()) {
      output = values[graph_.outputs[0]].toTensor();
    } else if (i >= first || !data_nodes_[i]) {
      run_node(graph_.nodes[i], values, options);
    }
    for (const ValueId done : released_after_[i]) {
      if (options.watch) options.watch(done, values[done]);
      values[done] = c10::IValue();
    }
  }
  return trials_ > 1 && !stacked_[graph_.outputs[0]] ? repeated(output, trials_) : output;
}

void Executor::run_node(const Node& node, Values& values, const PassOptions& options) const {
  Values results;
  try {
    if (node.is({kTapOperator})) {
      const at::Tensor& given = values[node.value("self")].toTensor();
      results = {options.at_tap ? options.at_tap(node.constant("tap").toInt(), given)
                                : given.clone()};
    } else if (trials_ > 1 &&
               std::ranges::any_of(node.inputs(), [&](ValueId input) { return stacked_[input]; })) {
      results = call_in_lockstep(node, values);
    } else {
      results = call(node, [&](ValueId value) { return values[value]; });
    }
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::AcceleratorError&) {
    throw;
  } catch (const c10::Error& error) {
    refuse("the model cannot run on this data: ", node.location(),
           " failed: ", first_line(error.msg()),
           " Check the data's sizes and values, and run.precision.");
  }
  for (size_t i = 0; i < std::min(results.size(), node.results.size()); ++i)
    values[node.results[i]] = std::move(results[i]);
}

// Lists among the results are flattened.
Executor::Values Executor::call(const Node& node,
                                const std::function<c10::IValue(ValueId)>& value_of) const {
  Values stack;
  for (const Argument& argument : node.arguments) {
    const auto evaluate = [&](const Operand& item) -> c10::IValue {
      c10::IValue value = item.value == kNoValue ? item.constant : value_of(item.value);
      if (value.isDevice()) return device_;
      if (argument.wants_tensor && value.isScalar())
        return at::native::wrapped_scalar_tensor(value.toScalar());
      return value;
    };
    if (!argument.list_of) {
      stack.push_back(evaluate(argument.items[0]));
      continue;
    }
    c10::impl::GenericList list(argument.list_of);
    for (const Operand& item : argument.items) list.push_back(evaluate(item));
    stack.emplace_back(list);
  }
  node.run(stack);

  Values results;
  for (const c10::IValue& returned : stack) {
    const auto items = returned.isList() ? returned.toListRef() : c10::ArrayRef(returned);
    results.insert(results.end(), items.begin(), items.end());
  }
  return results;
}

Executor::Values Executor::call_in_lockstep(const Node& node, const Values& values) const {
  const auto call_with = [&](const Unstack& unstack) {
    return call(node, [&](ValueId value) {
      return stacked_[value] ? unstack(values[value].toTensor()) : values[value];
    });
  };
  return node.takes_stacks ? call_with([](const at::Tensor& stack) { return stack; })
                           : for_each_trial(trials_, call_with);
}

}  // namespace jostle
