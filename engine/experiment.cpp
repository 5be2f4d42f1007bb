#include "engine/experiment.h"

#include <torch/version.h>

#include "engine/budget.h"
#include "support/errors.h"
#include "support/log.h"
#include "support/version.h"

namespace jostle {
namespace {

Graph graph_for(const Experiment& experiment, const Plan& plan) {
  return compile(
      *experiment.model,
      {plan, experiment.output, experiment.samples.symbols_at(plan.batch), experiment.impact.gain});
}

void require_targets_reach_output(const Experiment& experiment, const Graph& unfolded) {
  for (uint32_t position = 0; position < experiment.study.perturbations.size(); ++position) {
    if (std::ranges::none_of(unfolded.weights, [&](const WeightUse& use) {
          return std::ranges::count(experiment.selection.chains[use.tensor], position) != 0;
        })) {
      refuse(experiment.study.source, ": ", experiment.study.perturbations[position].name,
             " targets only tensors that the output '",
             experiment.model->output_names[experiment.output],
             "' does not depend on. Change its targets, or model.output.");
    }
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
  log("Targets: ", counted(experiment.selection.tensor_count(), "tensor"), ", ",
      counted(experiment.selection.weight_count(*experiment.model), "weight"));
  log("Precision ", name_of(plan.precision), ", batch ", plan.batch, ", rewrites ",
      plan.rewrites ? "on" : "off", ", ",
      counted(experiment.workload.graph.folds.size(), "batch norm"), " folded");
  for (const Allotment& allotment : experiment.allotments) {
    log(allotment.device, ": ", counted(allotment.streams, "stream"),
        allotment.device.is_cpu() ? " of " + counted(plan.threads, "thread") : "", ", data ",
        allotment.data_resident ? "resident" : "streamed",
        allotment.keeps_clean_outputs ? "" : ", clean outputs recomputed", ", planned memory ",
        bytes_text(allotment.bytes));
  }
}

}  // namespace

Workload Experiment::workload_for(const Plan& plan) const {
  Workload made{plan, graph_for(*this, plan), {}, BatchLayout(samples.count, plan.batch)};
  made.footprint = footprint_of(made.graph);
  for (size_t i = 0; i < samples.inputs.size(); ++i) {
    const Array& array = samples.inputs[i];
    std::vector<int64_t> sizes(
        array.sizes.begin() + (study.task() == Task::kMultipleChoice ? 1 : 0), array.sizes.end());
    sizes[0] = plan.batch * samples.choices;
    made.layout.add_column(array, made.graph.values[made.graph.inputs[i]].dtype, sizes,
                           wants_channels_last(made.graph, i));
  }
  if (scoring.labels) {
    const bool regression = scoring.task == Task::kRegression;
    made.labels_column = made.layout.add_column(
        *scoring.labels, regression ? at::kFloat : at::kLong,
        {plan.batch, regression ? scoring.classes : scoring.rows_per_sample});
  }
  if (samples.continuation) {
    made.continuation_column =
        made.layout.add_column(*samples.continuation, at::kBool,
                               {plan.batch * samples.choices, samples.continuation->sizes.back()});
  }
  return made;
}

uint64_t Experiment::clean_output_bytes() const {
  if (!study.score.compare_outputs) return 0;
  return samples.count * scoring.rows_per_sample * scoring.classes * sizeof(float);
}

RunRecord Experiment::record() const {
  RunRecord record{
      .study = Json::parse(study.document),
      .folder = study.folder.string(),
      .identity = Json::parse(study.identity),
      .trials = study.trials,
      .model = {model->path.string(), model->hash},
      .data = {study.data.string(), samples.hash},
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
  const auto& axes = study.sweep.axes();
  for (size_t axis = 0; axis < axes.size(); ++axis)
    record.columns.push_back(study.sweep.column_name(axis));
  for (uint32_t point = 0; point < study.points(); ++point) {
    auto& described = record.points.emplace_back(Json::array(), impact.random[point]);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      described.values.push_back(json_number(axes[axis].values[study.sweep.step_at(point, axis)]));
    }
  }
  return record;
}

Experiment plan_experiment(Study study, std::shared_ptr<const Model> model, Samples samples,
                           const std::optional<RunRecord>& resumed, const std::string& folder) {
  Experiment experiment{std::move(study), std::move(model), std::move(samples)};
  const RunSettings& settings = experiment.study.run;
  const auto devices = find_devices(settings.devices, experiment.study.source + ": run.devices");
  experiment.selection = select_tensors(experiment.study, *experiment.model);
  experiment.impact = assess_impact(experiment.study, *experiment.model, experiment.selection);
  experiment.output =
      experiment.model->find_output(experiment.study.output, experiment.study.source);
  require_batch_in_range(experiment);

  Plan plan{
      choose_precision(settings.precision, experiment.impact, *experiment.model,
                       std::ranges::any_of(devices, &at::Device::is_cuda)),
      /*rewrites=*/false, /*folding=*/false,
      std::clamp<int64_t>(2, experiment.samples.batches.least, experiment.samples.batches.most)};
  const Graph plain = graph_for(experiment, plan);
  require_targets_reach_output(experiment, plain);
  experiment.scoring = plan_scoring(experiment.study, *experiment.model, experiment.samples,
                                    plain.values[plain.outputs[0]], plan.batch);
  plan.rewrites = settings.rewrites;
  plan.folding = plan.rewrites && allows_folding(experiment.impact);

  if (resumed) {
    if (settings.precision == Precision::kAuto) plan.precision = resumed->plan.precision;
    experiment.workload.plan = plan;
    if (const auto other = difference(*resumed, experiment.record())) {
      refuse(folder, " holds results for a different ", *other, ". Use another folder.");
    }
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
