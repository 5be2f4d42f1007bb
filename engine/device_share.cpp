#include "engine/device_share.h"

#include "kernels/memory.h"

namespace jostle {

DeviceShare::DeviceShare(const Experiment& experiment, const Allotment& allotment,
                         at::Tensor pristine) {
  const at::Device device = allotment.device;
  const Workload& workload = experiment.workload;
  const auto study =
      std::make_shared<const StudyOnDevice>(experiment.study, experiment.functions, device);
  weights = std::make_shared<const DeviceWeights>(workload.weights, study, std::move(pristine));
  for (const auto& [position, program] : workload.taps) taps.try_emplace(position, program, study);
  for (const auto& [protection, calibration] : workload.calibrations)
    calibration_inputs[protection] = calibration.inputs_on(device);

  clean_top1 = zeroed_bytes(experiment.scored_rows() * sizeof(int32_t), device);
  if (!experiment.study.score.compare_outputs) return;
  if (allotment.keeps_clean_outputs) {
    clean_outputs = zeroed_bytes(experiment.clean_output_bytes(), device);
  } else {
    const CleanTrials clean(device, workload.plan.lockstep);
    clean_weights.emplace(weights, workload.plan.lockstep).write(clean.tables());
  }
}

}  // namespace jostle
