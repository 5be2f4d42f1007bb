#include "study/schedule.h"

namespace jostle {

Schedule::Schedule(const Study& study)
    : trials_(study.trials), total_(uint64_t{study.trials} * study.points()), untaken_(total_) {
  for (uint32_t point = 0; point < study.points(); ++point) open_[{point, 0}] = study.trials;
}

void Schedule::record(const TrialRow& row) {
  if (row.trial >= trials_) return;
  ++done_;
  auto stretch = open_.upper_bound({row.point, row.trial});
  if (stretch == open_.begin()) return;
  --stretch;
  const auto [point, first] = stretch->first;
  const uint32_t end = first + stretch->second;
  if (point != row.point || row.trial >= end) return;
  --untaken_;
  stretch->second = row.trial - first;
  if (stretch->second == 0) open_.erase(stretch);
  if (row.trial + 1 < end) open_[{point, row.trial + 1}] = end - row.trial - 1;
}

std::optional<TrialSpan> Schedule::take(uint32_t most) {
  if (open_.empty()) return std::nullopt;
  const auto [position, length] = *open_.begin();
  open_.erase(open_.begin());
  const TrialSpan span{position.first, position.second, std::min(length, most)};
  if (span.count < length) open_[{span.point, span.first + span.count}] = length - span.count;
  untaken_ -= span.count;
  return span;
}

}  // namespace jostle
