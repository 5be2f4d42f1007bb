// Kernel programs made ready on one device. Their work goes to the calling thread's current stream.
#pragma once

#include "models/elementwise_function.h"
#include "models/kernel_program.h"

namespace jostle {

// The study's stages and functions, which all programs on a device share.
struct StudyOnDevice {
  StudyOnDevice(const Study& study, Functions functions, at::Device device);

  at::Tensor stages;
  at::Tensor arena;
  uint32_t perturbations;
  Functions functions;
  std::map<uint32_t, Executor> executors;  // of the functions
};

// The tables of a clean run of this many trials that no one reads back.
class CleanTrials {
 public:
  CleanTrials(at::Device device, uint32_t count);
  TrialTables tables() const;

 private:
  at::Tensor cursor_;
  at::Tensor states_;
};

class DeviceProgram {
 public:
  DeviceProgram(KernelProgram program, std::shared_ptr<const StudyOnDevice> study);

  const at::Tensor& shared() const { return shared_; }
  uint64_t pooled_bytes() const { return program_.pooled_bytes; }

  // Takes account of clean values in the shared peaks and ranges, and writes what all trials share.
  void learn(const at::Tensor& source, const Copies& copies) const;

  // Writes the copies that the cursor names into the rows of `pooled`, [copies, bytes].
  void write(const at::Tensor& source, const at::Tensor& pooled, const Copies& copies,
             const TrialTables& trials) const;

 private:
  template <class T>
  Items<T> upload(const std::vector<T>& items);
  PerturbContext context_for(const at::Tensor& source, const at::Tensor& pooled,
                             const Copies& copies, const TrialTables& trials) const;
  void call_function(const KernelProgram::Survey& survey, const at::Tensor& pooled) const;

  KernelProgram program_;
  std::shared_ptr<const StudyOnDevice> study_;
  at::Tensor shared_;
  CleanTrials clean_;
  std::vector<at::Tensor> tables_;
  const Segment* segments_;
  const Step* steps_;
  WriteLaunch once_;
  WriteLaunch every_trial_;
  std::vector<SurveyLaunch> surveys_;  // follow the program's
};

}  // namespace jostle
