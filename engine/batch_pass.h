#pragma once

#include "engine/device_share.h"
#include "engine/ledger.h"

namespace jostle {

// One batch's way through the graph and the scoring kernel, on memory that stays where it is.
class BatchPass {
 public:
  // The experiment, the lease and the ledger must outlive it. `batch` is where the batch will be.
  BatchPass(const Experiment& experiment, const Lease& lease, const Ledger& ledger,
            at::Tensor batch);

  // From the cut, if there is one, with the values that `kept` holds for it.
  void score(const Cut* cut, const KeptValues& kept) const;

  // If the experiment keeps outputs: those of the batch that was scored last, stacked.
  const at::Tensor& outputs() const { return outputs_; }
  // Shows the taps clean activations.
  void calibrate_taps() const;

  // Runs the batch unscored, and returns what the cuts need of it.
  KeptValues keep(const std::vector<Cut>& cuts) const;

 private:
  at::Tensor column(std::optional<size_t> position) const;
  std::vector<at::Tensor> inputs() const;
  PassOptions with_taps() const;
  at::Tensor rows_from(const Executor& executor, const PassOptions& options) const;

  const Experiment& experiment_;
  const DeviceShare& share_;
  const Ledger& ledger_;
  at::Tensor batch_;
  Executor executor_;
  std::optional<Executor> clean_executor_;
  at::Tensor arrivals_;
  at::Tensor part_tallies_;
  mutable at::Tensor outputs_;
};

}  // namespace jostle
