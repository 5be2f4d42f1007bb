#include "engine/evaluation.h"

#include "kernels/launches.h"
#include "kernels/memory.h"

namespace jostle {
namespace {

constexpr uint64_t kPartTalliesAt = 256;  // in the scoring scratch, after the count of parts done

template <class T>
T* pointer_or_null(const at::Tensor& tensor) {
  return tensor.defined() ? pointer_into<T>(tensor) : nullptr;
}

}  // namespace

CleanReference::CleanReference(const Experiment& experiment, const Allotment& allotment,
                               const std::shared_ptr<const DeviceProgram>& program) {
  const uint64_t rows = experiment.samples.count * experiment.scoring.rows_per_sample;
  top1 = zeroed_bytes(rows * sizeof(int32_t), allotment.device);
  if (!experiment.study.score.compare_outputs) return;
  if (allotment.keeps_clean_outputs) {
    outputs = zeroed_bytes(experiment.clean_output_bytes(), allotment.device);
  } else {
    weights.emplace(program).write_once({.point = kCleanPoint});
  }
}

Evaluation::Ledger::Ledger(const Experiment& experiment) {
  const uint64_t rows = longest_span(experiment);
  changed = aligned(sizeof(Cursor));
  class_hits = changed + aligned(rows * sizeof(unsigned long long));
  tallies = class_hits + aligned(rows * experiment.scoring.class_sizes.size() * sizeof(uint32_t));
  bytes = tallies + rows * experiment.workload.layout.batches() * sizeof(Tally);
}

uint32_t Evaluation::longest_span(const Experiment& experiment) {
  constexpr uint64_t kLedgerBytes = 128 << 10;
  const uint64_t each = experiment.workload.layout.batches() * sizeof(Tally) +
                        experiment.scoring.class_sizes.size() * sizeof(uint32_t);
  return static_cast<uint32_t>(std::max<uint64_t>(kLedgerBytes / each, 1));
}

Evaluation::Evaluation(std::shared_ptr<const Experiment> experiment, const Allotment& allotment,
                       std::shared_ptr<const Lease> lease, std::unique_ptr<BatchSource> batches)
    : experiment_(std::move(experiment)),
      lease_(std::move(lease)),
      batches_(std::move(batches)),
      stream_(backend_of(allotment.device)
                  .open_stream(allotment.device,
                               {experiment_->workload.plan.threads,
                                experiment_->workload.plan.precision == Precision::kTf32})),
      executor_(experiment_->workload.graph, lease_->buffer.weights(), allotment.device),
      whole_trial_(allotment.data_resident && experiment_->workload.layout.batches() == 1),
      batch_(whole_trial_ ? batches_->next()
                          : zeroed_bytes(experiment_->workload.layout.bytes(), allotment.device)),
      ledger_(*experiment_),
      ledger_on_device_(zeroed_bytes(ledger_.bytes, allotment.device)),
      ledger_on_host_(staging_bytes(ledger_.bytes, allotment.device)),
      score_scratch_(
          zeroed_bytes(kPartTalliesAt + kMostScoreParts * sizeof(Tally), allotment.device)) {
  if (const auto& clean = lease_->clean->weights) {
    clean_executor_.emplace(experiment_->workload.graph, clean->weights(), allotment.device);
  }
  // The cursor is at point 0, so a trial run made for the recording leaves the reference alone.
  recording_ = stream_->record([this] {
    if (whole_trial_) write_weights();
    score_batch();
  });
  stream_->finish();
}

Evaluation::~Evaluation() {
  try {
    stream_->finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The device has failed, which whoever ran the work has heard already.
  }
}

std::vector<TrialRow> Evaluation::run(int32_t point, uint32_t first, uint32_t count,
                                      uint64_t seed_key, const std::atomic<bool>& stop) {
  set_cursor({.point = point, .trial = first, .seed_key = seed_key, .batch = batches_->begin()});
  uint32_t finished = 0;
  while (finished < count && enqueue_trial(stop)) ++finished;
  batches_->end();

  const auto used = static_cast<int64_t>(
      ledger_.tallies + finished * experiment_->workload.layout.batches() * sizeof(Tally));
  ledger_on_host_.narrow(0, 0, used)
      .copy_(ledger_on_device_.narrow(0, 0, used), /*non_blocking=*/true);
  stream_->finish();
  std::vector<TrialRow> rows;
  rows.reserve(finished);
  for (uint32_t row = 0; row < finished; ++row) {
    rows.push_back(read_row(row));
    rows.back().point = static_cast<uint32_t>(point);
    rows.back().trial = first + row;
  }
  return rows;
}

void Evaluation::set_cursor(const Cursor& cursor) {
  // The counts that the kernels add to are cleared by the same copy.
  const auto head = static_cast<int64_t>(ledger_.tallies);
  std::memset(ledger_on_host_.data_ptr(), 0, head);
  *pointer_into<Cursor>(ledger_on_host_) = cursor;
  ledger_on_device_.narrow(0, 0, head)
      .copy_(ledger_on_host_.narrow(0, 0, head), /*non_blocking=*/true);
}

bool Evaluation::enqueue_trial(const std::atomic<bool>& stop) {
  if (stop) return false;
  if (whole_trial_) {
    recording_.replay();
    return true;
  }
  write_weights();
  for (int64_t batch = 0; batch < experiment_->workload.layout.batches(); ++batch) {
    if (stop) return false;
    batch_.copy_(batches_->next(), /*non_blocking=*/true);
    const auto copied = stream_->mark();
    recording_.replay();
    // This frees the batch for the feeder, and keeps the host just one batch ahead.
    copied->wait();
  }
  return true;
}

void Evaluation::write_weights() const {
  lease_->buffer.write_trial(pointer_into<Cursor>(ledger_on_device_),
                             pointer_into<unsigned long long>(ledger_on_device_, ledger_.changed));
}

void Evaluation::score_batch() const {
  const Workload& workload = experiment_->workload;
  const Scoring& scoring = experiment_->scoring;
  const auto column = [&](std::optional<size_t> position) {
    return position ? workload.layout.column(batch_, *position) : at::Tensor();
  };
  std::vector<at::Tensor> inputs;
  inputs.reserve(workload.graph.inputs.size());
  for (size_t i = 0; i < workload.graph.inputs.size(); ++i) inputs.push_back(column(i));
  const auto rows_from = [&](const Executor& executor) {
    return rows_of(scoring, executor.run(inputs), inputs[0], column(workload.continuation_column));
  };
  const at::Tensor clean = clean_executor_ ? rows_from(*clean_executor_) : lease_->clean->outputs;
  const at::Tensor rows = rows_from(executor_);
  const int64_t rows_per_batch = workload.plan.batch * scoring.rows_per_sample;
  TORCH_CHECK(rows.size(0) == rows_per_batch, "expected ", rows_per_batch, " rows of outputs, got ",
              rows.size(0));

  const at::Tensor labels = column(workload.labels_column);
  const bool regression = scoring.task == Task::kRegression;
  backend_of(batch_.device())
      .launches()
      .score({
          .outputs = pointer_into<std::byte>(rows),
          .storage = storage_of(rows.scalar_type()),
          .classes = static_cast<uint32_t>(scoring.classes),
          .rows_per_batch = static_cast<uint32_t>(rows_per_batch),
          .batches = static_cast<uint32_t>(workload.layout.batches()),
          .rows = static_cast<uint64_t>(experiment_->samples.count * scoring.rows_per_sample),
          .labels = regression ? nullptr : pointer_or_null<int64_t>(labels),
          .ignored_label = experiment_->study.score.ignore_index,
          .targets = regression ? pointer_or_null<float>(labels) : nullptr,
          .clean_top1 = pointer_into<int32_t>(lease_->clean->top1),
          .clean_outputs = pointer_or_null<std::byte>(clean),
          .keeps_clean_outputs = !clean_executor_,
          .class_hits = scoring.class_sizes.empty()
                            ? nullptr
                            : pointer_into<uint32_t>(ledger_on_device_, ledger_.class_hits),
          .cursor = pointer_into<Cursor>(ledger_on_device_),
          .tallies = pointer_into<Tally>(ledger_on_device_, ledger_.tallies),
          .part_tallies = pointer_into<Tally>(score_scratch_, kPartTalliesAt),
          .parts_done = pointer_into<uint32_t>(score_scratch_),
      });
}

TrialRow Evaluation::read_row(uint32_t row) const {
  // In the data's order, whichever batch a streamed trial began with.
  const int64_t batches = experiment_->workload.layout.batches();
  Tally total{};
  for (const Tally& tally :
       std::span(pointer_into<Tally>(ledger_on_host_, ledger_.tallies) + row * batches, batches)) {
    total.merge(tally);
  }
  TrialRow result{};
  for (int metric = 0; metric < kMetricCount; ++metric)
    result.scores[metric] = total.sums[metric] / total.rows;
  result.scores[kChanged] =
      static_cast<double>(pointer_into<unsigned long long>(ledger_on_host_, ledger_.changed)[row]);
  result.scores[kPerplexity] = std::exp(result.scores[kLoss]);
  const size_t classes = experiment_->scoring.class_sizes.size();
  const auto* hits = pointer_into<uint32_t>(ledger_on_host_, ledger_.class_hits) + row * classes;
  result.class_hits.assign(hits, hits + classes);
  return result;
}

}  // namespace jostle
