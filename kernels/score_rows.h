// The definition of each score. A Team is a GPU block, or one CPU thread: it has rank(),
// size(), an atomic increment(), and merge_all(), which gives every member the merger of all
// values.
#pragma once

#include "kernels/score.h"

namespace jostle {

// As in PyTorch, the first of equal outputs ranks highest.
JOSTLE_HD bool outranks(float value, uint32_t index, float other, uint32_t other_index) {
  return value > other || (value == other && index < other_index);
}

struct RowScan {
  float best = -INFINITY;
  uint32_t best_class = UINT32_MAX;
  uint32_t above_label = 0;
  uint32_t nonfinite = 0;

  JOSTLE_HD void merge(const RowScan& other) {
    if (outranks(other.best, other.best_class, best, best_class)) {
      best = other.best;
      best_class = other.best_class;
    }
    above_label += other.above_label;
    nonfinite += other.nonfinite;
  }
};

struct RowSums {
  double exponentials = 0;  // of the outputs less their largest
  double squared_error = 0;
  double clean_exponentials = 0;
  double weighted_gap = 0;  // clean exponential times (clean - output)
  double squared_gap = 0;
  double clean_above_top = 0;

  JOSTLE_HD void merge(const RowSums& other) {
    exponentials += other.exponentials;
    squared_error += other.squared_error;
    clean_exponentials += other.clean_exponentials;
    weighted_gap += other.weighted_gap;
    squared_gap += other.squared_gap;
    clean_above_top += other.clean_above_top;
  }
};

template <class T, class Team>
JOSTLE_HD RowScan scan_row(const T* row, uint32_t classes, uint32_t label, const Team& team) {
  const float at_label = row[label].value();
  RowScan scan;
  for (uint32_t i = team.rank(); i < classes; i += team.size()) {
    const float value = row[i].value();
    scan.merge(
        {value, i, outranks(value, i, at_label, label) ? 1U : 0U, is_finite(value) ? 0U : 1U});
  }
  return team.merge_all(scan);
}

template <class T, class Team>
JOSTLE_HD void score_row(const ScoreLaunch& launch, uint32_t copy, uint32_t row,
                         uint64_t row_in_data, const Team& team, Tally& tally) {
  const uint32_t classes = launch.classes;
  const int64_t label = launch.labels != nullptr ? launch.labels[row] : 0;
  if (launch.labels != nullptr && label == launch.ignored_label) return;
  const bool is_clean_run = launch.cursor->point == kCleanPoint;
  const T* outputs = reinterpret_cast<const T*>(launch.outputs) +
                     (uint64_t{copy} * launch.rows_per_batch + row) * classes;
  const bool is_reference = is_clean_run && copy == 0;
  const float* targets =
      launch.targets != nullptr ? launch.targets + uint64_t{row} * classes : nullptr;
  const T* clean = nullptr;
  if (launch.clean_outputs != nullptr) {
    T* held = reinterpret_cast<T*>(launch.clean_outputs) +
              (launch.keeps_clean_outputs ? row_in_data : row) * classes;
    for (uint32_t i = team.rank(); is_reference && i < classes; i += team.size()) {
      held[i] = outputs[i];
    }
    clean = is_clean_run ? outputs : held;
  }

  const RowScan scan = scan_row(outputs, classes, static_cast<uint32_t>(label), team);
  const bool finite = scan.nonfinite == 0;
  // A row with NaN or Inf has no top class, so it matches no label and no clean answer.
  const int32_t top = finite ? static_cast<int32_t>(scan.best_class) : -1;
  if (is_reference && team.rank() == 0) launch.clean_top1[row_in_data] = top;
  const int32_t clean_top = is_clean_run ? top : launch.clean_top1[row_in_data];
  const float clean_best = clean != nullptr && clean_top >= 0 ? clean[clean_top].value() : NAN;
  const float clean_at_top = clean != nullptr && finite ? clean[top].value() : 0;

  RowSums sums;
  for (uint32_t i = team.rank(); i < classes; i += team.size()) {
    const float value = outputs[i].value();
    sums.exponentials += expf(value - scan.best);
    if (targets != nullptr) {
      const double error = static_cast<double>(value) - targets[i];
      sums.squared_error += error * error;
    }
    if (clean == nullptr) continue;
    const float clean_value = clean[i].value();
    const float exponential = expf(clean_value - clean_best);
    const double gap = static_cast<double>(clean_value) - value;
    sums.clean_exponentials += exponential;
    sums.weighted_gap += exponential * gap;
    sums.squared_gap += gap * gap;
    sums.clean_above_top += outranks(clean_value, i, clean_at_top, scan.best_class) ? 1 : 0;
  }
  sums = team.merge_all(sums);
  if (team.rank() != 0) return;

  const bool right = finite && scan.above_label == 0;
  const double best = scan.best;
  const double divergence = sums.weighted_gap / sums.clean_exponentials + (best - clean_best) +
                            ::log(sums.exponentials / sums.clean_exponentials);
  tally.rows += 1;
  tally.sums[kTop1] += right ? 1 : 0;
  tally.sums[kTop5] += finite && scan.above_label < 5 ? 1 : 0;
  tally.sums[kLoss] += targets != nullptr
                           ? sums.squared_error / classes
                           : best - outputs[label].value() + ::log(sums.exponentials);
  tally.sums[kMismatch] += finite && top == clean_top ? 0 : 1;
  tally.sums[kNonfinite] += finite ? 0 : 1;
  tally.sums[kMasked] += sums.squared_gap == 0 ? 1 : 0;
  tally.sums[kSdc5] += finite && clean_top >= 0 && sums.clean_above_top < 5 ? 0 : 1;
  tally.sums[kLogitError] += sqrt(sums.squared_gap / classes);
  tally.sums[kKl] += divergence < 0 ? 0 : divergence;
  if (right && launch.class_hits != nullptr) {
    team.increment(launch.class_hits + uint64_t{launch.cursor->row + copy} * classes + label);
  }
}

template <class Team>
JOSTLE_HD void score_part(const ScoreLaunch& launch, uint32_t copy, uint32_t part,
                          const Team& team) {
  const uint64_t first = uint64_t{launch.cursor->batch} * launch.rows_per_batch;
  Tally tally{};
  for (uint32_t row = part; row < launch.rows_per_batch && first + row < launch.rows;
       row += launch.parts()) {
    with_type(launch.storage, [&](auto type) {
      score_row<decltype(type)>(launch, copy, row, first + row, team, tally);
    });
  }
  if (team.rank() == 0) launch.part_tallies[copy * launch.parts() + part] = tally;
}

// Runs once all of a copy's parts are scored.
template <class Team>
JOSTLE_HD void add_parts(const ScoreLaunch& launch, uint32_t copy, const Team& team) {
  const Tally* parts = launch.part_tallies + size_t{copy} * launch.parts();
  Tally total{};
  for (uint32_t part = team.rank(); part < launch.parts(); part += team.size())
    total.merge(parts[part]);
  if (launch.parts() > 1) total = team.merge_all(total);
  const Cursor& cursor = *launch.cursor;
  if (team.rank() == 0)
    launch.tallies[uint64_t{cursor.row + copy} * launch.batches + cursor.batch] = total;
}

// Runs last, on one thread.
JOSTLE_HD void advance_cursor(const ScoreLaunch& launch) {
  Cursor& cursor = *launch.cursor;
  cursor.batch = (cursor.batch + 1) % launch.batches;
  if (++cursor.batches_scored == launch.batches) {
    cursor.batches_scored = 0;
    cursor.trial += launch.copies;
    cursor.row += launch.copies;
  }
}

}  // namespace jostle
