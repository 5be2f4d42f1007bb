#include "models/lockstep.h"

#include <ATen/ops/stack.h>
// Declared here because functorch's headers include every operator.
namespace at::functorch {
TORCH_API void setVmapFallbackWarningEnabled(bool enabled);
}
#include <ATen/functorch/DynamicLayer.h>
namespace at::functorch {
TORCH_API Tensor addBatchDim(Tensor tensor, int64_t dim, int64_t level);
TORCH_API std::tuple<Tensor, std::optional<int64_t>> unwrapTensorAtLevel(const Tensor& tensor,
                                                                         int64_t level);
}  // namespace at::functorch

namespace jostle {
namespace {

using Values = std::vector<c10::IValue>;
namespace functorch = at::functorch;

// The inside of torch.vmap, whose rules make one launch of nearly any operator.
class Vmap {
 public:
  explicit Vmap(int64_t trials)
      : level_(functorch::initAndPushDynamicLayer(functorch::TransformType::Vmap, trials,
                                                  functorch::RandomnessType::Same)) {
    functorch::setVmapFallbackWarningEnabled(false);
  }
  Vmap(const Vmap&) = delete;
  Vmap& operator=(const Vmap&) = delete;
  ~Vmap() { functorch::popDynamicLayerAndDeleteMetadata(); }

  int64_t level() const { return level_; }

 private:
  int64_t level_;
};

Values all_at_once(int64_t trials, const std::function<Values(const Unstack&)>& call) {
  Values results;
  int64_t level = 0;
  {
    const Vmap vmap(trials);
    level = vmap.level();
    results =
        call([&](const at::Tensor& stack) { return functorch::addBatchDim(stack, 0, level); });
  }
  for (c10::IValue& result : results) {
    if (!result.isTensor() || !result.toTensor().defined()) continue;
    const auto [tensor, axis] = functorch::unwrapTensorAtLevel(result.toTensor(), level);
    result = axis ? tensor.movedim(*axis, 0) : repeated(tensor, trials);
  }
  return results;
}

Values one_by_one(int64_t trials, const std::function<Values(const Unstack&)>& call) {
  std::vector<Values> by_trial;
  by_trial.reserve(trials);
  for (int64_t trial = 0; trial < trials; ++trial) {
    by_trial.push_back(call([&](const at::Tensor& stack) { return stack[trial]; }));
  }
  Values results = by_trial[0];
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].isTensor() || !results[i].toTensor().defined()) continue;
    std::vector<at::Tensor> parts;
    parts.reserve(trials);
    for (const Values& one : by_trial) parts.push_back(one[i].toTensor());
    results[i] = at::stack(parts);
  }
  return results;
}

}  // namespace

bool tolerates_lockstep(const Graph& graph) {
  return std::ranges::none_of(graph.nodes, [&](const Node& node) {
    return (node.writes() && !node.takes_stacks) || node.autocast ||
           node.op.starts_with("aten::as_strided") ||
           node.is({"aten::item", "aten::_local_scalar_dense", "aten::sym_stride", "aten::equal",
                    "aten::is_nonzero"}) ||
           std::ranges::any_of(node.results, [&](ValueId result) {
             return !graph.values[result].has_known_sizes();
           });
  });
}

void spread_stacking(const Graph& graph, std::vector<bool>& stacked) {
  for (const Node& node : graph.nodes) {
    if (!node.makes_stack &&
        std::ranges::none_of(node.inputs(), [&](ValueId input) { return stacked[input]; }))
      continue;
    for (const ValueId result : node.results) stacked[result] = graph.values[result].is_tensor();
  }
}

at::Tensor repeated(const at::Tensor& tensor, int64_t trials) {
  std::vector<int64_t> sizes = tensor.sizes().vec();
  sizes.insert(sizes.begin(), trials);
  return tensor.expand(sizes);
}

Values for_each_trial(int64_t trials, const std::function<Values(const Unstack&)>& call) {
  try {
    return all_at_once(trials, call);
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error&) {
    // A few operators have no rule, such as the recurrent layers.
    return one_by_one(trials, call);
  }
}

}  // namespace jostle
