#pragma once

#include <atomic>

#include "engine/batch_pass.h"
#include "engine/batch_source.h"

namespace jostle {

struct SpanResult {
  std::vector<TrialRow> rows;
  std::vector<at::Tensor> outputs;  // on the host, if the experiment keeps them
};

// One stream, one pooled buffer and its recorded graphs. It belongs to the thread that made it.
class Evaluation {
 public:
  Evaluation(std::shared_ptr<const Experiment> experiment, Allotment allotment,
             std::shared_ptr<const Lease> lease, std::unique_ptr<BatchSource> batches);
  Evaluation(const Evaluation&) = delete;
  Evaluation& operator=(const Evaluation&) = delete;
  ~Evaluation();

  // Why the graph could not be captured, if it could not.
  const std::optional<std::string>& obstacle() const { return recordings_.at(nullptr).obstacle; }

  // Fills in what the device's evaluators share. Returns a row for each of the study's baselines,
  // unless it is stopped.
  std::vector<TrialRow> run_baselines(const std::atomic<bool>& stop);

  // Once `stop` is set, only finished trials come back.
  // An experiment that takes inputs runs on `inputs`.
  SpanResult run(const TrialSpan& span, uint64_t seed_key, const std::atomic<bool>& stop,
                 const std::vector<Array>& inputs);

 private:
  std::vector<TrialRow> run(Cursor cursor, uint32_t count, const std::atomic<bool>& stop);
  void fetch_outputs(size_t batch, uint32_t first_row);
  const Cut* cut_for(const Cursor& cursor, uint32_t row) const;
  const Recording& recording_from(const Cut* cut);
  bool enqueue_trials(const Cursor& cursor, uint32_t first_row, const std::atomic<bool>& stop);
  bool for_each_batch(uint32_t first, const Cut* cut, const std::atomic<bool>& stop,
                      const std::function<void(size_t)>& work);
  void survey_batches(Cursor cursor, const std::atomic<bool>& stop,
                      const std::function<void(size_t)>& work);

  std::shared_ptr<const Experiment> experiment_;
  Allotment allotment_;
  std::shared_ptr<const Lease> lease_;
  std::unique_ptr<BatchSource> batches_;
  std::unique_ptr<Stream> stream_;
  bool one_batch_;    // the data is one resident batch, which is read where it lies
  bool whole_trial_;  // so that a trial can be one recording
  at::Tensor batch_;
  Ledger ledger_;
  BatchPass pass_;
  KeptValues kept_;  // the current batch's, if there are several

  at::Tensor outputs_;  // of one span; pinning memory anew for each would hold up every stream
  Recording weights_recording_;
  std::map<uint32_t, Recording> calibrations_;  // by protection
  std::map<const Cut*, Recording> recordings_;  // null is the whole graph
};

}  // namespace jostle
