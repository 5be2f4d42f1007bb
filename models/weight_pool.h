#pragma once

#include "models/device_program.h"
#include "models/weight_program.h"

namespace jostle {

// A weight program on one device, with the weights that all trials share.
class DeviceWeights {
 public:
  // `pristine` is the model's, on the device.
  DeviceWeights(const WeightProgram& program, std::shared_ptr<const StudyOnDevice> study,
                at::Tensor pristine);

 private:
  friend class WeightBuffer;

  DeviceProgram program_;
  std::vector<WeightProgram::Binding> bindings_;
  at::Tensor pristine_;
};

// One pooled buffer, for one trial or for several in lockstep.
class WeightBuffer {
 public:
  WeightBuffer(std::shared_ptr<const DeviceWeights> weights, int64_t trials);

  // They follow graph.weights, and stay where they are for the buffer's life. In lockstep, those
  // that differ between trials are stacked along a new first axis.
  std::vector<at::Tensor> weights() const;

  // Writes the weights of the trials that the cursor names.
  void write(const TrialTables& trials) const;

 private:
  std::shared_ptr<const DeviceWeights> weights_;
  at::Tensor pooled_;  // [trials, bytes]
};

}  // namespace jostle
