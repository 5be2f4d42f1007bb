#pragma once

#include "data/samples.h"
#include "models/compile.h"
#include "models/executor.h"

namespace jostle {

// One protection's pass over its calibration data, which sets a trial's batch-norm statistics. The
// data is one batch, so that each layer's statistics are exact given those before it.
class Calibration {
 public:
  // `options` are those of the study's own graph.
  Calibration(const Study& study, const Protection& protection, const Model& model,
              CompileOptions options);

  const Graph& graph() const { return graph_; }
  uint64_t input_bytes() const;
  std::vector<at::Tensor> inputs_on(at::Device device) const;

  // `weights` follow owner.weights, and must be in this graph's dtypes.
  Executor executor(const Graph& owner, const std::vector<at::Tensor>& weights,
                    at::Device device) const;

 private:
  Samples samples_;
  Graph graph_;
};

}  // namespace jostle
