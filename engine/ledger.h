#pragma once

#include <span>

#include "kernels/backend.h"
#include "kernels/perturb.h"
#include "kernels/score.h"
#include "study/study.h"

namespace jostle {

// The kernels' small inputs and results for one run of trials. They lie in one block, so that one
// copy takes them to the device and one brings them back, on the calling thread's current stream.
class Ledger {
 public:
  struct Shape {
    uint32_t rows = 1;
    uint64_t samples = 0;  // that activation faults are listed for
    uint64_t batches = 0;
    uint64_t classes = 0;
    uint32_t flips_per_trial = 0;

    uint64_t bytes_per_row(const Study& study) const;
    uint64_t hits_per_trial(const Study& study) const;
  };

  // The study must outlive the ledger.
  Ledger(const Study& study, const Shape& shape, at::Device device);

  // Starts this many trials from the cursor, with their counted and listed faults.
  void begin(Cursor cursor, uint32_t trials);

  // The results can be read once the stream has finished.
  void fetch(uint32_t trials);

  TrialTables tables() const;
  void point_at_results(ScoreLaunch& launch) const;

  Items<Hit> hits_of(uint32_t row) const;
  uint32_t flip_count(uint32_t row) const;
  std::span<const Flip> flips_of(uint32_t row) const;
  TrialRow read(uint32_t row) const;

 private:
  template <class T>
  T* host(uint64_t offset) const;
  void copy(const at::Tensor& from, const at::Tensor& to, uint64_t begin, uint64_t end) const;
  void list_hits(const Cursor& cursor, uint32_t trial, std::vector<Hit>& hits) const;
  std::optional<Fault> fault_of(uint32_t row) const;

  const Study& study_;
  Shape shape_;
  Cursor cursor_{};
  // Offsets. What the host writes comes first, and what it reads back last.
  uint64_t hits_;
  uint64_t states_;
  uint64_t class_hits_;
  uint64_t flips_;
  uint64_t tallies_;
  at::Tensor on_device_;
  at::Tensor on_host_;
};

}  // namespace jostle
