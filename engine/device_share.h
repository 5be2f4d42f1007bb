#pragma once

#include "engine/experiment.h"
#include "models/weight_pool.h"

namespace jostle {

// What all evaluators on one device share. One of them fills in the fault-free results, through the
// same kernels as the trials, before any trial runs.
struct DeviceShare {
  // `pristine` is the model's, on the device.
  DeviceShare(const Experiment& experiment, const Allotment& allotment, at::Tensor pristine);

  std::shared_ptr<const DeviceWeights> weights;
  std::map<size_t, DeviceTap> taps;
  std::map<uint32_t, std::vector<at::Tensor>> calibration_inputs;  // by protection

  at::Tensor clean_top1;
  at::Tensor clean_outputs;                   // if they are kept
  std::optional<WeightBuffer> clean_weights;  // if they are computed again instead
  std::vector<KeptValues> prefixes;           // by batch
};

// An evaluator's share of the pool, held until it is destroyed.
struct Lease {
  WeightBuffer buffer;
  std::shared_ptr<DeviceShare> share;
};

}  // namespace jostle
