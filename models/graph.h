// jostle's own form of a model: values, and nodes in the order that they run.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace jostle {

using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;
inline constexpr int64_t kUnknownSize = -1;

struct Value {
  at::ScalarType dtype = at::ScalarType::Undefined;  // Undefined: not a tensor
  std::vector<std::string> size_expressions;
  std::vector<int64_t> sizes;  // set once the input sizes are known

  bool is_tensor() const { return dtype != at::ScalarType::Undefined; }
  bool has_known_sizes() const { return std::ranges::count(sizes, kUnknownSize) == 0; }
  uint64_t bytes() const;  // an unknown size counts as 1
};

struct Operand {
  ValueId value = kNoValue;
  c10::IValue constant;
};

struct Argument {
  std::string name;
  std::vector<Operand> items;  // exactly one, unless it is a list
  c10::TypePtr list_of;        // null unless it is a list
  bool wants_tensor = false;   // a number must be wrapped as one
  bool is_dtype = false;
  bool aliased = false;  // a result may share its memory
  bool written = false;

  static Argument of(ValueId value, std::string name = "");
  static Argument constant(c10::IValue constant, std::string name = "");
  static Argument integers(const std::vector<int64_t>& numbers);
};

// It takes the arguments and leaves the results.
using Function = std::function<void(std::vector<c10::IValue>&)>;

struct Node {
  std::string op;  // such as "aten::conv2d"
  std::string overload;
  std::vector<Argument> arguments;
  std::vector<ValueId> results;      // lists are flattened
  std::vector<std::string> modules;  // that were running, outermost first
  Function run;
  uint64_t temporary_bytes = 0;  // that it may need beside its results
  bool makes_stack = false;      // in lockstep, its result is a stack whatever it reads
  bool takes_stacks = false;     // `run` works on the stacked values of trials in lockstep
  bool autocast = false;         // in a torch.autocast region, which rewrites leave alone

  bool is(std::initializer_list<std::string_view> ops) const;
  const Argument* find(std::string_view name) const;
  ValueId value(std::string_view name) const;         // kNoValue unless it is a single value
  c10::IValue constant(std::string_view name) const;  // None unless it is a single constant
  std::optional<std::vector<int64_t>> integers(std::string_view name) const;  // if all constant
  std::vector<ValueId> inputs() const;
  std::vector<ValueId> values_where(bool Argument::* flag) const;
  std::vector<ValueId> written() const;
  bool writes() const;
  std::string location() const;  // for messages
};

inline constexpr int32_t kNoTensor = -1;

// A batch norm that has been folded into a convolution. These are indices of model tensors.
struct FoldedNorm {
  int32_t gain;
  int32_t shift;
  int32_t conv_bias;
  int32_t mean;
  int32_t variance;
  double epsilon;
};

// A value that comes from the model's tensors: one of them, one scaled by a fold, or a fold's bias.
struct WeightUse {
  ValueId value;
  int32_t tensor = kNoTensor;
  std::optional<size_t> fold;
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<WeightUse> weights;
  std::vector<FoldedNorm> folds;
  // Any step's result may be too large for its dtype. Joining it to the next would hide that.
  bool may_overflow = false;

  ValueId add(Value value);

  // For each value, the nodes that read it, once per use. Being an output counts as a use by
  // nodes.size().
  std::vector<std::vector<size_t>> users() const;

  // For each value, whether it is or is computed from any of `sources`.
  std::vector<bool> downstream_of(const std::vector<ValueId>& sources) const;

  void replace_uses(ValueId old_value, ValueId new_value);
  const WeightUse* weight_of(ValueId value) const;
};

}  // namespace jostle
