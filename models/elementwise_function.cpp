#include "models/elementwise_function.h"

#include <ATen/ops/isclose.h>
#include <ATen/ops/linspace.h>

#include "models/aliases.h"
#include "support/errors.h"

namespace jostle {

ElementwiseFunction::ElementwiseFunction(const std::filesystem::path& path)
    : model_(load_model(path)) {
  Graph& graph = model_.graph;
  const auto is_float = [&](ValueId value) { return graph.values[value].dtype == at::kFloat; };
  if (graph.outputs.size() != 1 || !std::ranges::all_of(graph.inputs, is_float)) {
    refuse(path.string(), ": a function takes float32 tensors and returns one. Export it so.");
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.is({"aten::_assert_scalar"}); });
  remove_dead_nodes(graph);
  copy_written_sources(graph);
  require_elementwise();
}

Executor ElementwiseFunction::on(at::Device device) const {
  std::vector<at::Tensor> weights;
  weights.reserve(model_.graph.weights.size());
  for (const WeightUse& use : model_.graph.weights)
    weights.push_back(model_.pristine_tensor(use.tensor).to(device));
  return {model_.graph, std::move(weights), device};
}

// A part of the input, reversed, must give that part of the result, reversed.
void ElementwiseFunction::require_elementwise() const {
  constexpr int64_t kWhole = 101;
  const auto part_of = [](const at::Tensor& whole) { return whole.slice(0, 20, 57).flip(0); };
  std::vector<at::Tensor> whole;
  std::vector<at::Tensor> part;
  for (size_t i = 0; i < model_.graph.inputs.size(); ++i) {
    const at::Tensor ramp = at::linspace(i == 0 ? -1 : 0.01, 0.99, kWhole, at::kFloat);
    part.push_back(part_of(whole.emplace_back(ramp.roll(static_cast<int64_t>(7 * i)))));
  }
  std::string problem = "an element of its result depends on other elements";
  try {
    const Executor executor = on(at::kCPU);
    const at::Tensor expected = executor.run(whole).to(at::kFloat);
    const at::Tensor given = executor.run(part).to(at::kFloat);
    if (expected.sizes() == whole[0].sizes() && given.sizes() == part[0].sizes() &&
        at::isclose(given, part_of(expected), 1e-4, 1e-6, /*equal_nan=*/true)
            .all()
            .item()
            .toBool()) {
      return;
    }
  } catch (const InputError&) {
    problem = "it works only on the shape that it was exported for";
  }
  refuse(model_.path.string(), ": this is no element-wise function: ", problem,
         ". Pass what it needs from the whole tensor as an argument.");
}

}  // namespace jostle
