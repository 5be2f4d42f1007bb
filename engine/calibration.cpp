#include "engine/calibration.h"

#include "support/errors.h"

namespace jostle {

Calibration::Calibration(const Study& study, const Protection& protection, const Model& model,
                         CompileOptions options)
    : samples_(fit_samples(read_arrays(protection.calibration.value()),
                           protection.calibration.value().string(), model, study.task())) {
  const auto least = std::max<int64_t>(samples_.batches.least, 2);
  if (samples_.count < least || samples_.count > samples_.batches.most) {
    refuse(study.source, ": ", protection.table, ".data has ", counted(samples_.count, "sample"),
           ". It runs as one batch, so it needs at least ", least,
           samples_.batches.most == INT64_MAX ? "" : concat(" and at most ", samples_.batches.most),
           ".");
  }
  options.symbols = samples_.symbols_at(samples_.count);
  options.taps.clear();
  options.recalibrates = true;
  graph_ = compile(model, options);
}

uint64_t Calibration::input_bytes() const {
  uint64_t bytes = 0;
  for (const ValueId input : graph_.inputs) bytes += graph_.values[input].bytes();
  return bytes;
}

std::vector<at::Tensor> Calibration::inputs_on(at::Device device) const {
  std::vector<at::Tensor> inputs;
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const Value& wanted = graph_.values[graph_.inputs[i]];
    const auto layout = wants_channels_last(graph_, i) ? at::MemoryFormat::ChannelsLast
                                                       : at::MemoryFormat::Contiguous;
    inputs.push_back(
        samples_.inputs[i].read().view(wanted.sizes).to(device, wanted.dtype).contiguous(layout));
  }
  return inputs;
}

Executor Calibration::executor(const Graph& owner, const std::vector<at::Tensor>& weights,
                               at::Device device) const {
  std::vector<at::Tensor> mine;
  mine.reserve(graph_.weights.size());
  for (const WeightUse& use : graph_.weights) {
    mine.push_back(weights.at(std::ranges::find(owner.weights, use.tensor, &WeightUse::tensor) -
                              owner.weights.begin()));
  }
  return {graph_, std::move(mine), device};
}

}  // namespace jostle
