#pragma once

#include "models/graph.h"

namespace jostle {

// Runs a graph node by node, on the calling thread's current stream.
class Executor {
 public:
  // `weights` follow graph.weights. The graph must outlive the executor.
  Executor(const Graph& graph, std::vector<at::Tensor> weights, at::Device device);

  // Returns the graph's first output.
  at::Tensor run(const std::vector<at::Tensor>& inputs) const;

 private:
  c10::IValue evaluate(const Argument& argument, const std::vector<c10::IValue>& values) const;

  const Graph& graph_;
  std::vector<at::Tensor> weights_;
  at::Device device_;
  std::vector<std::vector<ValueId>> released_after_;  // by node
};

}  // namespace jostle
