#pragma once

#include "kernels/cursor.h"
#include "perturbations/float_formats.h"
#include "study/metrics.h"

namespace jostle {

// Each metric summed over some rows of outputs.
struct Tally {
  Lanes<double, kMetricCount> sums;
  double rows;

  JOSTLE_HD void merge(const Tally& other) {
    JOSTLE_UNROLL
    for (int i = 0; i < kMetricCount; ++i) sums[i] += other.sums[i];
    rows += other.rows;
  }
};

// Rows are dealt to this many parts at most, each summed alone, so that a score never depends on
// which thread ran first.
inline constexpr uint32_t kMostScoreParts = 1024;

// Scores one batch and advances the cursor. A row is one sample, or one position in a sample.
// All pointers are to the device's memory.
struct ScoreLaunch {
  const std::byte* outputs;  // [copies, rows_per_batch, classes]
  uint32_t copies;           // trials in lockstep
  Storage storage;
  uint32_t classes;
  uint32_t rows_per_batch;
  uint32_t batches;
  uint64_t rows;          // in the whole data set; the last batch is padded past them
  const int64_t* labels;  // [rows_per_batch], or null
  int64_t ignored_label;  // leaves its row out
  const float* targets;   // [rows_per_batch, classes] in a regression with labels, else null
  int32_t* clean_top1;    // [rows], written by the clean run
  // Like one copy of `outputs`, or null. If `keeps_clean_outputs` it has all rows and the clean run
  // writes it.
  std::byte* clean_outputs;
  bool keeps_clean_outputs;
  uint32_t* class_hits;  // [trials in the run, classes], or null
  Cursor* cursor;
  Tally* tallies;        // [trials in the run, batches]
  Tally* part_tallies;   // [copies, parts()]
  uint32_t* parts_done;  // [copies + 1], zero between launches

  JOSTLE_HD uint32_t parts() const {
    return rows_per_batch < kMostScoreParts ? rows_per_batch : kMostScoreParts;
  }
};

}  // namespace jostle
