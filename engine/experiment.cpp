#include "engine/experiment.h"

#include <torch/version.h>

#include <set>

#include "engine/budget.h"
#include "study/axes.h"
#include "support/errors.h"
#include "support/log.h"
#include "support/version.h"

namespace jostle {
namespace {

void require_targets_reach_output(const Experiment& experiment, const Graph& unfolded) {
  std::set<uint32_t> reaching;
  const auto add = [&](const Treatment& treatment) {
    for (const Link& link : treatment.chain) reaching.insert(link.perturbation);
  };
  for (const WeightUse& use : unfolded.weights) add(experiment.selection.tensors[use.tensor]);
  for (const Node& node : unfolded.nodes) {
    if (node.is({kTapOperator}))
      add(experiment.selection.tap_treatments[node.constant("tap").toInt()]);
  }
  for (uint32_t position = 0; position < experiment.study.perturbations.size(); ++position) {
    if (reaching.contains(position)) continue;
    refuse(experiment.study.source, ": ", experiment.study.perturbations[position].name,
           " targets only tensors that the output '",
           experiment.model->output_names[experiment.output],
           "' does not depend on. Change its targets, or model.output.");
  }
}

void require_batch_in_range(const Experiment& experiment) {
  const auto asked = experiment.study.run.batch;
  const auto [least, most] = experiment.samples.batches;
  if (asked && (std::cmp_less(*asked, least) || std::cmp_greater(*asked, most))) {
    refuse(experiment.study.source, ": run.batch is ", *asked, ", but ",
           experiment.model->path.string(), " was exported for batches of ", least,
           least == most ? "" : concat(" to ", most),
           ". Remove the key, or export with a dynamic batch axis.");
  }
}

void announce(const Experiment& experiment) {
  const Plan& plan = experiment.workload.plan;
  log("Model ", experiment.model->path.string(), ", output '",
      experiment.model->output_names[experiment.output], "'; ",
      counted(experiment.samples.count, "sample"),
      experiment.scoring.labels ? "" : " without labels");
  if (!experiment.samples.unused.empty()) {
    log("The model does not take these tensors of the data: ", join(experiment.samples.unused));
  }
  uint64_t activations = 0;
  uint64_t per_sample = 0;
  for (const auto& [position, tap] : experiment.workload.taps) {
    activations += tap.kernels.steps.empty() ? 0 : 1;
    per_sample += tap.kernels.steps.empty() ? 0 : tap.shape.geometry.size;
  }
  log("Targets: ", counted(experiment.selection.tensor_count(), "tensor"), ", ",
      counted(experiment.selection.weight_count(*experiment.model), "weight"),
      activations == 0 ? ""
                       : concat("; ", counted(activations, "activation"), ", ",
                                counted(per_sample, "value"), " a sample"));
  const Study& study = experiment.study;
  if (study.asked_trials > std::ranges::min(study.points, {}, &SweepPoint::trials).trials) {
    log("Points with fewer than ", count_text(study.asked_trials.value_or(0)),
        " different trials run each of them once.");
  }
  log("Precision ", name_of(plan.precision), ", batch ", plan.batch,
      plan.lockstep == 1 ? "" : concat(", ", plan.lockstep, " trials in lockstep"), ", rewrites ",
      plan.rewrites ? "on" : "off", ", ",
      counted(experiment.workload.graph.folds.size(), "batch norm"), " folded");
  for (const Allotment& allotment : experiment.allotments) {
    log(allotment.device, ": ", counted(allotment.streams, "stream"),
        allotment.device.is_cpu() ? " of " + counted(plan.threads, "thread") : "", ", data ",
        allotment.data_resident ? "resident" : "streamed",
        allotment.keeps_clean_outputs ? "" : ", clean outputs recomputed",
        allotment.cuts.empty() ? ""
                               : ", activations kept at " + counted(allotment.cuts.size(), "cut"),
        ", planned memory ", bytes_text(allotment.bytes));
  }
}

}  // namespace

uint64_t Experiment::clean_output_bytes() const {
  if (!study.score.compare_outputs) return 0;
  return scored_rows() * scoring.classes * sizeof(float);
}

RunRecord Experiment::record(const Study& bound) const {
  RunRecord record{
      .study = Json::parse(bound.document),
      .folder = bound.places.folder.string(),
      .identity = Json::parse(bound.identity),

      .model = {model->path.string(), model->hash},
      .data = {bound.data.string(), samples.hash},
      .output = model->output_names[output],
      .plan = workload.plan,
      .versions = {{"jostle", kVersion},
                   {"libtorch", TORCH_VERSION},
                   {"exporter", model->torch_version}},
      .samples = static_cast<uint64_t>(samples.count),
      .target_tensors = selection.tensor_count(),
      .target_weights = selection.weight_count(*model),
      .metrics = scoring.metrics,
      .class_sizes = scoring.class_sizes,
  };
  const auto& axes = bound.sweep.axes();
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    record.columns.push_back(bound.sweep.column_name(axis));
    if (axes[axis].is_scan) record.scanned.push_back(record.columns.back());
  }
  for (const SweepPoint& point : bound.points) {
    Json values = Json::array();
    for (size_t axis = 0; axis < axes.size(); ++axis)
      values.push_back(to_json(bound.sweep.value_at(record.points.size(), axis)));
    record.points.push_back({values, point.trials, point.baseline, point.random, point.complete});
  }
  for (const Baseline& baseline : bound.baselines) record.baselines.push_back(baseline.formats);
  if (const auto position = bound.recorded_fault()) {
    for (const Target& target : bound.perturbations[*position].targets)
      record.fault_tensors.push_back(target.name());
  }
  return record;
}

uint32_t Experiment::longest_span() const {
  if (!study.run.keeps_outputs) return workload.ledger.rows;
  constexpr uint64_t kOutputsAtOnce = 8 << 20;
  const uint64_t each =
      workload.graph.values[workload.graph.outputs[0]].bytes() * workload.layout.batches();
  return static_cast<uint32_t>(
      std::clamp<uint64_t>(kOutputsAtOnce / each, 1, workload.ledger.rows));
}

Experiment plan_experiment(const Study& study, const std::shared_ptr<const Model>& model,
                           Samples samples, const std::optional<RunRecord>& resumed,
                           const std::string& folder) {
  Experiment experiment{bind_study(study, *model, &samples), model, std::move(samples)};
  const RunSettings& settings = experiment.study.run;
  const auto devices = find_devices(settings.devices, experiment.study.source + ": run.devices");

  experiment.impact = assess_impact(experiment.study, *experiment.model, experiment.selection);
  experiment.output =
      experiment.model->find_output(experiment.study.output, experiment.study.source);
  require_batch_in_range(experiment);

  Plan plan{choose_precision(settings.precision, experiment.impact, *experiment.model,
                             std::ranges::any_of(devices, &at::Device::is_cuda)),
            /*rewrites=*/false, /*folding=*/false, experiment.samples.probe_batch()};
  const Graph plain = compile(*model, experiment.compile_options(plan));
  require_targets_reach_output(experiment, plain);
  experiment.scoring = plan_scoring(experiment.study, *experiment.model, experiment.samples,
                                    plain.values[plain.outputs[0]], plan.batch);
  plan.rewrites = settings.rewrites;
  plan.folding = plan.rewrites && allows_folding(experiment.impact, plan.precision) &&
                 std::ranges::count(experiment.selection.recalibrated, true) == 0;

  if (resumed) {
    if (settings.precision == Precision::kAuto) plan.precision = resumed->plan.precision;
    experiment.workload.plan = plan;
    require_same_run(*resumed, experiment.record(experiment.study), folder);
    plan = resumed->plan;
    if (settings.batch && std::cmp_not_equal(*settings.batch, plan.batch)) {
      log("Keeping the stored batch of ", plan.batch, ", so that all rows are scored alike.");
    }
  }
  fit_to_memory(experiment, plan, devices, /*plan_is_fixed=*/resumed.has_value());
  announce(experiment);
  return experiment;
}

}  // namespace jostle
