// Several trials of a small workload run as one, so that each launch fills the GPU. A value that
// differs between them is a stack: one tensor with a first axis for the trials.
#pragma once

#include "models/graph.h"

namespace jostle {

// False if a node would write one trial's values where all trials read, or size a result by them.
bool tolerates_lockstep(const Graph& graph);

// Marks every tensor that is computed from a stack.
void spread_stacking(const Graph& graph, std::vector<bool>& stacked);

// The same for every trial, without a copy.
at::Tensor repeated(const at::Tensor& tensor, int64_t trials);

// Turns a stack into what stands for one trial's tensor.
using Unstack = std::function<at::Tensor(const at::Tensor&)>;

// Runs an operator that knows nothing of stacks, and stacks the tensors among its results.
std::vector<c10::IValue> for_each_trial(
    int64_t trials, const std::function<std::vector<c10::IValue>(const Unstack&)>& call);

}  // namespace jostle
