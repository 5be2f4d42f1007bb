#include "engine/workload.h"

#include "engine/experiment.h"
#include "support/errors.h"

namespace jostle {
namespace {

void lay_out_batches(Workload& made, const Experiment& experiment) {
  const Samples& samples = experiment.samples;
  const Scoring& scoring = experiment.scoring;
  const int64_t batch = made.plan.batch;
  made.layout = BatchLayout(samples.count, batch);
  for (size_t i = 0; i < samples.inputs.size(); ++i) {
    const Array& array = samples.inputs[i];
    std::vector<int64_t> sizes(
        array.sizes.begin() + (scoring.task == Task::kMultipleChoice ? 1 : 0), array.sizes.end());
    sizes[0] = batch * samples.choices;
    made.layout.add_column(array, made.graph.values[made.graph.inputs[i]].dtype, sizes,
                           wants_channels_last(made.graph, i));
  }
  if (scoring.labels) {
    const bool regression = scoring.task == Task::kRegression;
    made.labels_column =
        made.layout.add_column(*scoring.labels, regression ? at::kFloat : at::kLong,
                               {batch, regression ? scoring.classes : scoring.rows_per_sample});
  }
  if (samples.continuation) {
    made.continuation_column =
        made.layout.add_column(*samples.continuation, at::kBool,
                               {batch * samples.choices, samples.continuation->sizes.back()});
  }
}

void plan_taps(Workload& made, const Experiment& experiment) {
  for (const Node& node : made.graph.nodes) {
    if (!node.is({kTapOperator})) continue;
    const size_t position = node.constant("tap").toInt();
    const Tap& tap = experiment.selection.taps[position];
    const Value& value = made.graph.values[node.results[0]];
    made.taps[position] = TapProgram::plan(
        experiment.study, tap.name, experiment.selection.tap_treatments[position],
        TapShape::of(value, tap.name, experiment.samples.batch_symbol, made.plan.batch),
        value.dtype, experiment.model->graph.values[tap.value].dtype, made.plan.batch,
        experiment.samples.count);
  }
}

Ledger::Shape shape_ledger(const Workload& made, const Experiment& experiment) {
  constexpr uint64_t kUsualBytes = 256 << 10;
  constexpr uint64_t kMostHits = 20'000'000;
  const Study& study = experiment.study;
  Ledger::Shape shape{1, static_cast<uint64_t>(experiment.samples.count),
                      static_cast<uint64_t>(made.layout.batches()),
                      experiment.scoring.class_sizes.size(), study.recorded_fault() ? 1U : 0U};
  if (shape.hits_per_trial(study) > kMostHits) {
    refuse(study.source, ": count makes ", count_text(shape.hits_per_trial(study)),
           " faults in a trial, and the limit is ", count_text(kMostHits), ". Use rate instead.");
  }
  const uint64_t group = made.plan.lockstep;
  shape.rows = static_cast<uint32_t>(
      std::max<uint64_t>(kUsualBytes / shape.bytes_per_row(study) / group, 1) * group);
  return shape;
}

}  // namespace

Workload Workload::of(const Experiment& experiment, const Plan& plan) {
  const Study& study = experiment.study;
  const Model& model = *experiment.model;
  Workload made{plan,
                {plan.threads, plan.precision == Precision::kTf32},
                compile(model, experiment.compile_options(plan))};
  made.footprint = footprint_of(made.graph);
  lay_out_batches(made, experiment);
  made.weights = plan_weights(made.graph, model, study, experiment.selection, plan.precision);
  plan_taps(made, experiment);
  for (uint32_t position = 0; position < study.protections.size(); ++position) {
    if (!study.protections[position].calibration) continue;
    made.calibrations.try_emplace(position, study, study.protections[position], model,
                                  experiment.compile_options(plan));
  }
  made.disturbance = FirstDisturbance(study, model, experiment.selection, made.graph);
  made.ledger = shape_ledger(made, experiment);
  return made;
}

bool Workload::calibrates_taps() const {
  return std::ranges::any_of(taps,
                             [](const auto& tap) { return tap.second.kernels.shared_bytes != 0; });
}

}  // namespace jostle
