#include "models/wide_copies.h"

#include <ATen/TensorUtils.h>

#include "kernels/row_operators.h"
#include "models/patterns.h"

namespace jostle {

namespace {

at::Tensor dense(const at::Tensor& tensor) {
  return in_wide_elements(tensor, [](const at::Tensor& wide) { return wide.contiguous(); });
}

Function reshaping(int64_t rank, const std::vector<int64_t>& one_trial) {
  return [=](Stack& stack) {
    const at::Tensor input = stack[0].toTensor();
    std::vector<int64_t> sizes = one_trial;
    if (input.dim() > rank) sizes.insert(sizes.begin(), input.size(0));
    const bool is_view =
        at::detail::computeStride(input.sizes(), input.strides(), at::IntArrayRef(sizes))
            .has_value();
    stack = {(is_view ? input : dense(input)).view(sizes)};
  };
}

// Null if it rolls along the rows.
Function rolling(const Node& roll, int64_t rank) {
  const auto shifts = roll.integers("shifts");
  auto axes = roll.integers("dims").value_or(std::vector<int64_t>{});
  // Counted from the end, they are the same in a stack.
  for (int64_t& axis : axes) axis = (axis + rank) % rank - rank;
  if (!shifts || axes.empty() || std::ranges::count(axes, -1) != 0) return nullptr;
  return [=](Stack& stack) {
    stack = {in_wide_elements(stack[0].toTensor(),
                              [&](const at::Tensor& wide) { return wide.roll(*shifts, axes); })};
  };
}

// One expanded part, such as a class token, would keep ATen from joining any in vectors.
void make_parts_dense(Node& cat) {
  cat.run = [run = std::move(cat.run)](Stack& stack) {
    std::vector<at::Tensor> parts = stack[0].toTensorVector();
    for (at::Tensor& part : parts) {
      if (std::ranges::count(part.strides(), 0) != 0) part = part.contiguous();
    }
    stack[0] = parts;
    run(stack);
  };
}

}  // namespace

void widen_copies(Graph& graph) {
  if (std::ranges::any_of(graph.nodes, &Node::writes)) return;
  const auto makers = makers_of(graph);
  for (Node& node : graph.nodes) {
    if (node.is({"aten::cat"})) make_parts_dense(node);
    const ValueId input = node.value("self");
    if (node.autocast || input == kNoValue || node.results.size() != 1 ||
        !is_known_float(graph.values[node.results[0]]) || graph.values[input].sizes.size() < 2)
      continue;
    const auto rank = std::ssize(graph.values[input].sizes);
    const bool is_permuted =
        makers[input] != nullptr && makers[input]->is({"aten::permute", "aten::transpose"});
    Function run;
    if (node.is({"aten::roll"})) {
      run = rolling(node, rank);
    } else if (is_permuted && node.is({"aten::reshape", "aten::flatten"})) {
      run = reshaping(rank, graph.values[node.results[0]].sizes);
    } else if (node.is({"aten::contiguous"}) &&
               node.constant("memory_format") == c10::IValue(at::MemoryFormat::Contiguous)) {
      run = [](Stack& stack) { stack = {dense(stack[0].toTensor())}; };
    }
    if (!run) continue;
    node.run = run;
    node.takes_stacks = true;
  }
}

}  // namespace jostle
