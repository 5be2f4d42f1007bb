#include "models/aten_nodes.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include "support/errors.h"

// Declared here because ATen/autocast_mode.h includes every operator.
namespace at::autocast {
TORCH_API void set_autocast_enabled(at::DeviceType device_type, bool enabled);
TORCH_API void set_autocast_dtype(at::DeviceType device_type, at::ScalarType dtype);
}  // namespace at::autocast

namespace jostle {
namespace {

std::optional<c10::OperatorHandle> find_operator(const std::string& op,
                                                 const std::string& overload) {
  return c10::Dispatcher::singleton().findSchema({op, overload});
}

c10::TypePtr without_optional(const c10::TypePtr& type) {
  const auto optional = type->cast<c10::OptionalType>();
  return optional ? optional->getElementType() : type;
}

Argument default_of(const c10::Argument& formal, const std::string& op) {
  const auto& fallback = formal.default_value();
  if (!fallback) refuse("the operator ", op, " lacks its argument '", formal.name(), "'");
  if (!fallback->isList()) return Argument::constant(*fallback);
  Argument list{.list_of = c10::AnyType::get()};
  for (const c10::IValue& item : fallback->toListRef()) list.items.push_back({kNoValue, item});
  return list;
}

// The archive holds arguments as Python spelled them; the dispatcher wants the schema's types.
void conform(Argument& argument, const c10::Argument& formal) {
  argument.name = formal.name();
  c10::TypePtr type = without_optional(formal.type());
  const bool is_none = !argument.list_of && argument.items[0].value == kNoValue &&
                       argument.items[0].constant.isNone();
  if (const auto list = type->cast<c10::ListType>(); list && !is_none) {
    if (!argument.list_of)
      argument.items.resize(formal.N().value_or(1), Operand(argument.items[0]));
    argument.list_of = list->getElementType();
    type = without_optional(argument.list_of);
  }
  argument.wants_tensor = type->kind() == c10::TypeKind::TensorType;
  for (Operand& item : argument.items) {
    if (type->kind() == c10::TypeKind::FloatType && item.constant.isInt()) {
      item.constant = static_cast<double>(item.constant.toInt());
    } else if (type->kind() == c10::TypeKind::BoolType && item.constant.isInt()) {
      item.constant = item.constant.toInt() != 0;
    } else if (type->kind() == c10::TypeKind::DeviceObjType && is_none) {
      item.constant = at::Device(at::kCPU);  // the executor puts its own device in its place
    }
  }
  argument.aliased = formal.alias_info() != nullptr;
  argument.written = argument.aliased && formal.alias_info()->isWrite();
}

// These can return their input although their schemas do not say so.
bool aliases_silently(const Node& node) {
  return node.is({"aten::type_as", "aten::_unsafe_view", "aten::unsafe_split", "aten::unsafe_chunk",
                  "aten::unsafe_split_with_sizes", "aten::einsum", "aten::atleast_1d",
                  "aten::atleast_2d", "aten::atleast_3d", "aten::broadcast_tensors",
                  "aten::meshgrid", "aten::sum_to_size", "aten::dropout", "aten::feature_dropout",
                  "aten::alpha_dropout", "aten::feature_alpha_dropout"});
}

}  // namespace

std::optional<Node> find_aten_node(const std::string& op, const std::string& overload,
                                   const std::vector<Argument>& arguments) {
  const auto handle = find_operator(op, overload);
  if (!handle) return std::nullopt;
  Node node{.op = op, .overload = overload};
  node.run = [handle = *handle](std::vector<c10::IValue>& stack) { handle.callBoxed(stack); };
  for (const c10::Argument& formal : handle->schema().arguments()) {
    const size_t position = node.arguments.size();
    auto given = std::ranges::find(arguments, formal.name(), &Argument::name);
    if (position < arguments.size() && arguments[position].name.empty()) {
      given = arguments.begin() + static_cast<ptrdiff_t>(position);
    }
    Argument argument = given != arguments.end() ? *given : default_of(formal, op);
    conform(argument, formal);
    argument.aliased |= argument.wants_tensor && aliases_silently(node);
    node.arguments.push_back(std::move(argument));
  }
  for (const Argument& given : arguments) {
    if (!given.name.empty() && node.find(given.name) == nullptr) return std::nullopt;
  }
  return node;
}

Node aten_node(const std::string& op, const std::string& overload,
               const std::vector<Argument>& arguments, ValueId result) {
  auto node = find_aten_node(op, overload, arguments);
  if (!node) fail("this LibTorch has no operator ", op, ".", overload);
  node->results = {result};
  return *node;
}

bool draws_random_numbers(const Node& node) {
  const auto handle = find_operator(node.op, node.overload);
  return handle && handle->hasTag(at::Tag::nondeterministic_seeded);
}

void run_under_autocast(Node& node, at::ScalarType dtype) {
  node.autocast = true;
  node.run = [run = std::move(node.run), dtype](std::vector<c10::IValue>& stack) {
    const c10::impl::ForceDispatchKeyGuard restores_dispatch_keys;
    for (const at::DeviceType device : {at::kCPU, at::kCUDA}) {
      at::autocast::set_autocast_dtype(device, dtype);
      at::autocast::set_autocast_enabled(device, true);
    }
    run(stack);
  };
}

}  // namespace jostle
