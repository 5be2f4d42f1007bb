#include "engine/batch_pass.h"

#include <set>

#include "kernels/launches.h"
#include "kernels/memory.h"

namespace jostle {
namespace {

template <class T>
T* pointer_or_null(const at::Tensor& tensor) {
  return tensor.defined() ? pointer_into<T>(tensor) : nullptr;
}

}  // namespace

BatchPass::BatchPass(const Experiment& experiment, const Lease& lease, const Ledger& ledger,
                     at::Tensor batch)
    : experiment_(experiment),
      share_(*lease.share),
      ledger_(ledger),
      batch_(std::move(batch)),
      executor_(experiment.workload.graph, lease.buffer.weights(), batch_.device(),
                experiment.workload.plan.lockstep) {
  const Plan& plan = experiment.workload.plan;
  const uint64_t parts =
      std::min<uint64_t>(plan.batch * experiment.scoring.rows_per_sample, kMostScoreParts);
  arrivals_ = zeroed_bytes((plan.lockstep + 1) * sizeof(uint32_t), batch_.device());
  part_tallies_ = zeroed_bytes(plan.lockstep * parts * sizeof(Tally), batch_.device());
  if (share_.clean_weights) {
    clean_executor_.emplace(experiment.workload.graph, share_.clean_weights->weights(),
                            batch_.device(), plan.lockstep);
  }
}

at::Tensor BatchPass::column(std::optional<size_t> position) const {
  return position ? experiment_.workload.layout.column(batch_, *position) : at::Tensor();
}

std::vector<at::Tensor> BatchPass::inputs() const {
  std::vector<at::Tensor> inputs(experiment_.workload.graph.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = column(i);
  return inputs;
}

PassOptions BatchPass::with_taps() const {
  return {[this](size_t tap, const at::Tensor& activations) {
    return share_.taps.at(tap).apply(activations, ledger_.tables());
  }};
}

at::Tensor BatchPass::rows_from(const Executor& executor, const PassOptions& options) const {
  const Workload& workload = experiment_.workload;
  at::Tensor output = executor.run(inputs(), options);
  if (workload.plan.lockstep == 1) output = output.unsqueeze(0);
  if (experiment_.study.run.keeps_outputs && &executor == &executor_) {
    if (!outputs_.defined()) outputs_ = output.new_empty(output.sizes());
    outputs_.copy_(output);
  }
  const at::Tensor rows =
      rows_of(experiment_.scoring, output, column(0), column(workload.continuation_column));
  const int64_t expected =
      workload.plan.lockstep * workload.plan.batch * experiment_.scoring.rows_per_sample;
  TORCH_CHECK(rows.size(0) == expected, "expected ", expected, " rows of outputs, got ",
              rows.size(0));
  return rows;
}

void BatchPass::score(const Cut* cut, const KeptValues& kept) const {
  PassOptions options = with_taps();
  options.from = cut;
  if (cut != nullptr) {
    for (const ValueId value : cut->kept) options.kept.push_back(kept.at(value).value());
  }
  const at::Tensor clean = clean_executor_ ? rows_from(*clean_executor_, {}) : share_.clean_outputs;
  const at::Tensor rows = rows_from(executor_, options);

  const Workload& workload = experiment_.workload;
  const Scoring& scoring = experiment_.scoring;
  const at::Tensor labels = column(workload.labels_column);
  const bool regression = scoring.task == Task::kRegression;
  ScoreLaunch launch{
      .outputs = pointer_into<std::byte>(rows),
      .copies = static_cast<uint32_t>(workload.plan.lockstep),
      .storage = storage_of(rows.scalar_type()),
      .classes = static_cast<uint32_t>(scoring.classes),
      .rows_per_batch = static_cast<uint32_t>(workload.plan.batch * scoring.rows_per_sample),
      .batches = static_cast<uint32_t>(workload.layout.batches()),
      .rows = experiment_.scored_rows(),
      .labels = regression ? nullptr : pointer_or_null<int64_t>(labels),
      .ignored_label = experiment_.study.score.ignore_index,
      .targets = regression ? pointer_or_null<float>(labels) : nullptr,
      .clean_top1 = pointer_into<int32_t>(share_.clean_top1),
      .clean_outputs = pointer_or_null<std::byte>(clean),
      .keeps_clean_outputs = !clean_executor_,
      .part_tallies = pointer_into<Tally>(part_tallies_),
      .parts_done = pointer_into<uint32_t>(arrivals_),
  };
  ledger_.point_at_results(launch);
  backend_of(batch_.device()).launches().score(launch);
}

void BatchPass::calibrate_taps() const {
  executor_.run(inputs(), {[this](size_t tap, const at::Tensor& activations) {
                  share_.taps.at(tap).learn(activations);
                  return activations.clone();
                }});
}

KeptValues BatchPass::keep(const std::vector<Cut>& cuts) const {
  std::set<ValueId> wanted;
  for (const Cut& cut : cuts) wanted.insert(cut.kept.begin(), cut.kept.end());
  KeptValues kept;
  PassOptions options = with_taps();
  options.watch = [&](ValueId id, const c10::IValue& value) {
    if (wanted.contains(id)) kept.emplace(id, value);
  };
  executor_.run(inputs(), options);
  return kept;
}

}  // namespace jostle
