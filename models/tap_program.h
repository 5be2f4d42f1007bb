#pragma once

#include "models/device_program.h"

namespace jostle {

// How the kernels disturb or limit one tap's activations.
struct TapProgram {
  TapShape shape;
  KernelProgram kernels;
  int64_t batch;
  uint32_t samples;

  // `dtype` is the one that the graph computes it in, and `native` the one that it was exported in.
  static TapProgram plan(const Study& study, const std::string& name, const Treatment& treatment,
                         const TapShape& shape, at::ScalarType dtype, at::ScalarType native,
                         int64_t batch, int64_t samples);
};

class DeviceTap {
 public:
  DeviceTap(const TapProgram& program, std::shared_ptr<const StudyOnDevice> study);

  // Takes account of one batch of clean activations in the calibrated peaks and ranges.
  void learn(const at::Tensor& activations) const;

  at::Tensor apply(const at::Tensor& activations, const TrialTables& trials) const;

 private:
  at::Tensor samples_first(const at::Tensor& activations) const;
  at::Tensor rows_of(const at::Tensor& activations) const;
  Copies copies_of(const at::Tensor& rows) const;

  TapProgram plan_;
  DeviceProgram program_;
};

}  // namespace jostle
