#include "study/schedule.h"

#include <algorithm>
#include <bit>

namespace jostle {
namespace {

uint32_t look_after(uint32_t trials) {
  constexpr uint32_t kLeastStep = 16;
  return trials + std::max(kLeastStep, trials / 4);
}

}  // namespace

Schedule::Schedule(Agenda agenda)
    : agenda_(std::move(agenda)),
      progress_(agenda_.points.size()),
      line_of_(agenda_.points.size()) {
  for (size_t line = 0; line < agenda_.lines.size(); ++line) {
    for (const uint32_t point : agenda_.lines[line]) line_of_[point] = line;
    bisect(agenda_.lines[line]);
  }
  for (uint32_t point = 0; point < progress_.size() && !agenda_.goals.search; ++point) {
    if (agenda_.goals.stop) {
      advance(point);
    } else {
      const auto [first, end] = agenda_.shard.share_of(point, agenda_.points[point].trials);
      offer(point, first, end);
    }
  }
}

double Schedule::observation(const TrialRow& row) const {
  const auto& [bound, stop, search] = agenda_.goals;
  if (stop && stop->metric) return row.scores[*stop->metric];
  if (!bound || !bound->metric) return 0;
  const double score = row.scores[*bound->metric];
  if (search && !search->yield) return score;
  return bound->is_met(score, agenda_.clean[*bound->metric]) ? 1 : 0;
}

void Schedule::record(const TrialRow& row) {
  Progress& progress = progress_[row.point];
  const auto [first, end] = agenda_.shard.share_of(row.point, agenda_.points[row.point].trials);
  if (row.trial < first || row.trial >= end) return;
  if (row.trial >= progress.offered) {
    progress.ahead[row.trial] = observation(row);
    return;
  }
  close(row.point, row.trial);
  if (!agenda_.goals.is_adaptive()) return;
  progress.observations.push_back(observation(row));
  advance(row.point);
  if (agenda_.goals.search && progress.verdict != Verdict::kOpen)
    bisect(agenda_.lines[line_of_[row.point]]);
}

void Schedule::offer(uint32_t point, uint32_t first, uint32_t end) {
  Progress& progress = progress_[point];
  progress.offered = end;
  progress.missing += end - first;
  missing_ += end - first;
  give_back({point, first, end - first});
  while (!progress.ahead.empty() && progress.ahead.begin()->first < end) {
    const auto stored = progress.ahead.extract(progress.ahead.begin());
    close(point, stored.key());
    progress.observations.push_back(stored.mapped());
  }
}

void Schedule::give_back(const TrialSpan& span) {
  if (span.count != 0) open_[{span.point, span.first}] = span.count;
  untaken_ += span.count;
}

void Schedule::close(uint32_t point, uint32_t trial) {
  ++done_;
  --missing_;
  --progress_[point].missing;
  auto stretch = open_.upper_bound({point, trial});
  if (stretch == open_.begin()) return;
  --stretch;
  const uint32_t first = stretch->first.second;
  const uint32_t end = first + stretch->second;
  if (stretch->first.first != point || trial >= end) return;
  --untaken_;
  stretch->second = trial - first;
  if (stretch->second == 0) open_.erase(stretch);
  if (trial + 1 < end) open_[{point, trial + 1}] = end - trial - 1;
}

void Schedule::advance(uint32_t point) {
  Progress& progress = progress_[point];
  const uint32_t most = agenda_.points[point].trials;
  while (progress.missing == 0 && progress.verdict == Verdict::kOpen) {
    if (progress.offered > 0) progress.verdict = judge(point);
    if (progress.verdict != Verdict::kOpen) break;
    if (progress.offered == most) {
      progress.verdict = Verdict::kUnclear;
    } else {
      offer(point, progress.offered, std::min(look_after(progress.offered), most));
    }
  }
}

Schedule::Verdict Schedule::judge(uint32_t point) const {
  const auto& [bound, stop, search] = agenda_.goals;
  // A search is wrong if any of its probes is, so they share the risk.
  const size_t depth = search ? std::bit_width(agenda_.lines[line_of_[point]].size()) : 1;
  const Distribution seen(progress_[point].observations);
  const Interval mean =
      agenda_.points[point].random
          ? seen.share_mean_interval(1 - (1 - kConfidence) / static_cast<double>(depth))
          : Interval{seen.mean(), seen.mean()};
  if (stop) return mean.high - mean.low <= stop->width ? Verdict::kKeeps : Verdict::kOpen;
  if (!search || !bound || !bound->metric) return Verdict::kUnclear;

  const Bound aim = search->yield ? Bound{{}, true, *search->yield, false} : *bound;
  const double clean = agenda_.clean[*bound->metric];
  if (aim.is_met(mean.low, clean) != aim.is_met(mean.high, clean)) return Verdict::kOpen;
  return aim.is_met(mean.low, clean) ? Verdict::kKeeps : Verdict::kBreaks;
}

// Two bisections, which part ways only at a point that stays unclear.
Bracket Schedule::bisect(const std::vector<uint32_t>& line) {
  Bracket bracket;
  for (const bool unclear_breaks : {true, false}) {
    for (size_t low = 0, high = line.size(); low < high;) {
      const size_t middle = (low + high) / 2;
      advance(line[middle]);
      const Verdict verdict = progress_[line[middle]].verdict;
      if (verdict == Verdict::kOpen) break;
      if (verdict == Verdict::kKeeps && unclear_breaks) bracket.keeps = middle;
      if (verdict == Verdict::kBreaks && !unclear_breaks) bracket.breaks = middle;
      if (verdict == Verdict::kUnclear ? unclear_breaks : verdict == Verdict::kBreaks) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
  }
  return bracket;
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

uint64_t Schedule::total() const {
  uint64_t total = done_ + missing_;
  for (size_t point = 0; point < progress_.size() && agenda_.goals.is_adaptive(); ++point) {
    const Progress& progress = progress_[point];
    if (progress.missing != 0) total += agenda_.points[point].trials - progress.offered;
  }
  return total;
}

}  // namespace jostle
