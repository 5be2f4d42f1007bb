#pragma once

#include "models/cuts.h"

namespace jostle {

// What one forward pass does beyond running the graph from its inputs.
struct PassOptions {
  // Is given each tap's position and activations, and returns what the graph goes on with.
  std::function<at::Tensor(size_t, const at::Tensor&)> at_tap;

  // Is shown each value that a node made, once no later node can change it.
  std::function<void(ValueId, const c10::IValue&)> watch;

  const Cut* from = nullptr;
  std::vector<c10::IValue> kept;  // follow from->kept
};

// Runs a graph node by node, on the calling thread's current stream.
class Executor {
 public:
  // `weights` follow graph.weights. With several trials in lockstep, those that differ between them
  // have an axis more. The graph must outlive the executor.
  Executor(const Graph& graph, std::vector<at::Tensor> weights, at::Device device,
           int64_t trials = 1);

  // Returns the graph's first output: in lockstep, stacked along a new first axis.
  at::Tensor run(const std::vector<at::Tensor>& inputs, const PassOptions& options = {}) const;

 private:
  using Values = std::vector<c10::IValue>;

  void run_node(const Node& node, Values& values, const PassOptions& options) const;
  Values call(const Node& node, const std::function<c10::IValue(ValueId)>& value_of) const;
  Values call_in_lockstep(const Node& node, const Values& values) const;

  const Graph& graph_;
  std::vector<at::Tensor> weights_;
  at::Device device_;
  std::vector<std::vector<ValueId>> released_after_;  // by node
  std::vector<bool> data_nodes_;
  int64_t trials_;
  std::vector<bool> stacked_;  // by value
};

}  // namespace jostle
