#pragma once

#include <atomic>

#include "engine/batch_source.h"
#include "engine/experiment.h"
#include "models/executor.h"
#include "models/weight_pool.h"

namespace jostle {

// What trials on one device are compared with. The clean run fills it, through the same kernels.
struct CleanReference {
  CleanReference(const Experiment& experiment, const Allotment& allotment,
                 const std::shared_ptr<const DeviceProgram>& program);

  at::Tensor top1;
  at::Tensor outputs;                   // if they are kept
  std::optional<WeightBuffer> weights;  // if they are computed again instead
};

// An evaluator's share of the pool, held until it is destroyed.
struct Lease {
  WeightBuffer buffer;
  std::shared_ptr<const CleanReference> clean;
};

// One stream, one pooled buffer and one recorded graph. It belongs to the thread that made it.
class Evaluation {
 public:
  Evaluation(std::shared_ptr<const Experiment> experiment, const Allotment& allotment,
             std::shared_ptr<const Lease> lease, std::unique_ptr<BatchSource> batches);
  Evaluation(const Evaluation&) = delete;
  Evaluation& operator=(const Evaluation&) = delete;
  ~Evaluation();

  // Why the graph could not be captured, if it could not.
  const std::optional<std::string>& obstacle() const { return recording_.obstacle; }

  static uint32_t longest_span(const Experiment& experiment);

  // Point kCleanPoint is the clean run. Once `stop` is set, only finished trials come back.
  std::vector<TrialRow> run(int32_t point, uint32_t first, uint32_t count, uint64_t seed_key,
                            const std::atomic<bool>& stop);

 private:
  // Where the kernels' small inputs and results lie in one block, so that one copy moves them all.
  struct Ledger {
    explicit Ledger(const Experiment& experiment);

    uint64_t changed;
    uint64_t class_hits;
    uint64_t tallies;
    uint64_t bytes;
  };

  void set_cursor(const Cursor& cursor);
  void write_weights() const;
  void score_batch() const;
  bool enqueue_trial(const std::atomic<bool>& stop);
  TrialRow read_row(uint32_t row) const;

  std::shared_ptr<const Experiment> experiment_;
  std::shared_ptr<const Lease> lease_;
  std::unique_ptr<BatchSource> batches_;
  std::unique_ptr<Stream> stream_;
  Executor executor_;
  std::optional<Executor> clean_executor_;
  bool whole_trial_;  // the data is one resident batch, so a trial is one recording
  at::Tensor batch_;
  Ledger ledger_;
  at::Tensor ledger_on_device_;
  at::Tensor ledger_on_host_;
  at::Tensor score_scratch_;
  Recording recording_;
};

}  // namespace jostle
