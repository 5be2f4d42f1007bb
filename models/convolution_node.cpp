#include "models/convolution_node.h"

#include "kernels/operators.h"
#include "models/patterns.h"

namespace jostle {

namespace {

// In the order of Convolution::for_each_tensor.
constexpr std::array kOperandNames{
    "input", "weight", "residual", "output",     "gate",        "bias",       "gain",
    "shift", "mean",   "variance", "input_gain", "input_shift", "input_mean", "input_variance"};
constexpr size_t kOutputOperand = 3;

struct Call {
  Convolution settings;

  void operator()(Stack& stack) const {
    stack = {fused_convolution(with_operands(settings, stack.data()))};
  }
};

}  // namespace

Convolution with_operands(Convolution settings, const c10::IValue* operands) {
  Convolution::for_each_tensor(
      settings, [&](at::Tensor& tensor, int /*rank*/) { tensor = tensor_or_none(*operands++); });
  return settings;
}

Node convolution_node(const Operands& operands, const Convolution& settings) {
  Node node{.op = kFusedConvolution, .run = Call{settings}, .takes_stacks = true};
  for (const char* name : kOperandNames)
    node.arguments.push_back(
        Argument::of(operands.contains(name) ? operands.at(name) : kNoValue, name));
  return node;
}

const Convolution* settings_of(const Node& node) {
  const Call* call = node.run.target<Call>();
  return call != nullptr ? &call->settings : nullptr;
}

void write_into(Node& convolution, ValueId buffer, int64_t first_channel, int64_t channels) {
  Argument& output = convolution.arguments[kOutputOperand];
  output.items = {{buffer, {}}};
  output.aliased = output.written = true;
  convolution.run = [run = std::move(convolution.run), first_channel, channels](Stack& stack) {
    stack[kOutputOperand] = stack[kOutputOperand].toTensor().narrow(-3, first_channel, channels);
    run(stack);
  };
}

}  // namespace jostle
