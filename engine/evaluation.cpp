#include "engine/evaluation.h"

#include <ATen/ops/empty_like.h>

#include <cstring>

#include "kernels/memory.h"

namespace jostle {

Evaluation::Evaluation(std::shared_ptr<const Experiment> experiment, Allotment allotment,
                       std::shared_ptr<const Lease> lease, std::unique_ptr<BatchSource> batches)
    : experiment_(std::move(experiment)),
      allotment_(std::move(allotment)),
      lease_(std::move(lease)),
      batches_(std::move(batches)),
      stream_(backend_of(allotment_.device)
                  .open_stream(allotment_.device, experiment_->workload.stream_options)),
      one_batch_(allotment_.data_resident && !experiment_->study.run.takes_inputs &&
                 experiment_->workload.layout.batches() == 1),
      whole_trial_(one_batch_ && experiment_->workload.calibrations.empty()),
      batch_(one_batch_ ? batches_->next()
                        : zeroed_bytes(experiment_->workload.layout.bytes(), allotment_.device)),
      ledger_(experiment_->study, experiment_->workload.ledger, allotment_.device),
      pass_(*experiment_, *lease_, ledger_, batch_) {
  // The cursor is at point 0, so the runs made for these recordings leave the clean results alone.
  if (!whole_trial_)
    weights_recording_ = stream_->record([this] { lease_->buffer.write(ledger_.tables()); }, false);
  const Workload& workload = experiment_->workload;
  for (const auto& [protection, calibration] : workload.calibrations) {
    calibrations_[protection] = stream_->record(
        [executor =
             calibration.executor(workload.graph, lease_->buffer.weights(), allotment_.device),
         inputs = lease_->share->calibration_inputs.at(protection)] { executor.run(inputs); },
        false);
  }
  recording_from(nullptr);
  stream_->finish();
}

Evaluation::~Evaluation() {
  try {
    stream_->finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The device has failed, which whoever ran the work has heard already.
  }
}

const Recording& Evaluation::recording_from(const Cut* cut) {
  if (const auto found = recordings_.find(cut); found != recordings_.end()) return found->second;
  const Work work = [this, cut] {
    if (whole_trial_) lease_->buffer.write(ledger_.tables());
    pass_.score(cut, one_batch_ && cut != nullptr ? lease_->share->prefixes[0] : kept_);
  };
  if (cut != nullptr && obstacle())
    return recordings_[cut] = {[this, work] { stream_->run(work); }};
  return recordings_[cut] = stream_->record(work, /*rehearsed=*/cut != nullptr);
}

std::vector<TrialRow> Evaluation::run_baselines(const std::atomic<bool>& stop) {
  const Study& study = experiment_->study;
  const auto cursor_of = [&](uint32_t baseline) {
    return baseline == 0 ? Cursor{.point = kCleanPoint}
                         : Cursor{.point = static_cast<int32_t>(study.baselines[baseline].point),
                                  .fault_free = true};
  };
  if (experiment_->workload.calibrates_taps())
    survey_batches(cursor_of(0), stop, [&](size_t /*batch*/) { pass_.calibrate_taps(); });
  std::vector<TrialRow> rows;
  for (uint32_t baseline = 0; baseline < study.baselines.size() && !stop; ++baseline) {
    std::ranges::move(run(cursor_of(baseline), 1, stop), std::back_inserter(rows));
  }
  if (!allotment_.cuts.empty()) {
    auto& prefixes = lease_->share->prefixes;
    prefixes.resize(experiment_->workload.layout.batches());
    survey_batches(cursor_of(study.points[0].baseline), stop,
                   [&](size_t batch) { prefixes[batch] = pass_.keep(allotment_.cuts); });
  }
  return stop ? std::vector<TrialRow>{} : rows;
}

void Evaluation::survey_batches(Cursor cursor, const std::atomic<bool>& stop,
                                const std::function<void(size_t)>& work) {
  ledger_.begin(cursor, 1);
  stream_->run([&] { lease_->buffer.write(ledger_.tables()); });
  for_each_batch(batches_->begin(), nullptr, stop,
                 [&](size_t batch) { stream_->run([&] { work(batch); }); });
  batches_->end();
  stream_->finish();
}

SpanResult Evaluation::run(const TrialSpan& span, uint64_t seed_key, const std::atomic<bool>& stop,
                           const std::vector<Array>& inputs) {
  if (!inputs.empty())
    batches_ = std::make_unique<PushedBatches>(experiment_->workload.layout.with_inputs(inputs),
                                               allotment_.device, *stream_);
  SpanResult result{
      run({.point = static_cast<int32_t>(span.point), .trial = span.first, .seed_key = seed_key},
          span.count, stop)};
  for (int64_t row = 0; row < std::ssize(result.rows) && outputs_.defined(); ++row) {
    // LibTorch's own copy would start a team of threads for each evaluator.
    const at::Tensor& output = result.outputs.emplace_back(at::empty_like(outputs_[row]));
    std::memcpy(output.data_ptr(), outputs_[row].data_ptr(), output.nbytes());
  }
  return result;
}

// Adds one batch to the outputs of the trials that are running.
void Evaluation::fetch_outputs(size_t batch, uint32_t first_row) {
  const at::Tensor& stack = pass_.outputs();
  if (!outputs_.defined()) {
    std::vector<int64_t> sizes = stack.sizes().vec();
    sizes[0] *= ceil_div<int64_t>(experiment_->longest_span(), sizes[0]);
    sizes[1] = sizes[1] / experiment_->workload.plan.batch * experiment_->samples.count;
    outputs_ =
        staging_bytes(c10::multiply_integers(sizes) * stack.element_size(), allotment_.device)
            .view(stack.scalar_type())
            .view(sizes);
  }
  const int64_t start = static_cast<int64_t>(batch) * stack.size(1);
  for (int64_t trial = 0; trial < stack.size(0); ++trial) {
    const at::Tensor part = outputs_[first_row + trial].slice(0, start, start + stack.size(1));
    part.copy_(stack[trial].narrow(0, 0, part.size(0)), /*non_blocking=*/true);
  }
}

std::vector<TrialRow> Evaluation::run(Cursor cursor, uint32_t count,
                                      const std::atomic<bool>& stop) {
  // Trials in lockstep always run as a full group, so that each meets the same kernels.
  const uint32_t group = experiment_->workload.plan.lockstep;
  cursor.batch = batches_->begin();
  ledger_.begin(cursor, ceil_div(count, group) * group);
  uint32_t finished = 0;
  while (finished < count && !stop && enqueue_trials(cursor, finished, stop)) {
    finished = std::min(finished + group, count);
  }
  batches_->end();
  ledger_.fetch(finished);
  stream_->finish();

  std::vector<TrialRow> rows;
  rows.reserve(finished);
  for (uint32_t row = 0; row < finished; ++row) rows.push_back(ledger_.read(row));
  return rows;
}

const Cut* Evaluation::cut_for(const Cursor& cursor, uint32_t first_row) const {
  const auto& cuts = allotment_.cuts;
  if (cuts.empty() || cursor.point == kCleanPoint || cursor.fault_free) return nullptr;
  const Workload& workload = experiment_->workload;
  size_t node = SIZE_MAX;
  for (uint32_t row = first_row; row < first_row + workload.plan.lockstep && node >= cuts[0].node;
       ++row) {
    node = std::min(
        node, workload.disturbance.node_in(experiment_->study, cursor.point, cursor.trial + row,
                                           cursor.seed_key, ledger_.hits_of(row)));
  }
  const auto after = std::ranges::upper_bound(cuts, node, {}, &Cut::node);
  return after == cuts.begin() ? nullptr : &*(after - 1);
}

bool Evaluation::enqueue_trials(const Cursor& cursor, uint32_t first_row,
                                const std::atomic<bool>& stop) {
  const Cut* cut = cut_for(cursor, first_row);
  if (!whole_trial_) weights_recording_.replay();
  if (cursor.point != kCleanPoint && !cursor.fault_free) {
    const auto calibration = calibrations_.find(experiment_->study.points[cursor.point].protection);
    if (calibration != calibrations_.end()) calibration->second.replay();
  }
  return for_each_batch(cursor.batch, cut, stop, [&](size_t batch) {
    recording_from(cut).replay();
    if (experiment_->study.run.keeps_outputs) fetch_outputs(batch, first_row);
  });
}

// Puts each batch in place for `work`. Returns false if it is stopped on the way.
bool Evaluation::for_each_batch(uint32_t first, const Cut* cut, const std::atomic<bool>& stop,
                                const std::function<void(size_t)>& work) {
  if (one_batch_) {
    work(0);
    return true;
  }
  const BatchLayout& layout = experiment_->workload.layout;
  const bool needs_inputs = cut == nullptr || cut->reads_inputs || lease_->share->clean_weights ||
                            experiment_->scoring.task == Task::kMultipleChoice;
  const auto needed_from = static_cast<int64_t>(
      needs_inputs ? 0 : layout.offset_of(experiment_->workload.graph.inputs.size()));
  for (int64_t step = 0; step < layout.batches(); ++step) {
    if (stop) return false;
    const size_t batch = (first + step) % layout.batches();
    batch_.slice(0, needed_from)
        .copy_(batches_->next().slice(0, needed_from), /*non_blocking=*/true);
    const auto copied = stream_->mark();
    for (const ValueId value : cut != nullptr ? cut->kept : std::vector<ValueId>{}) {
      const KeptValue& source = lease_->share->prefixes[batch].at(value);
      const auto [place, is_new] = kept_.try_emplace(value, source.value());
      if (!is_new) place->second.overwrite_with(source);
    }
    work(batch);
    // This frees the batch for the feeder, and keeps the host just one batch ahead.
    copied->wait();
  }
  return true;
}

}  // namespace jostle
