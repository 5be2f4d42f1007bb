#pragma once

#include <map>

#include "study/goals.h"
#include "study/statistics.h"

namespace jostle {

// One of several runs that share a study's trials.
struct Shard {
  uint32_t index = 0;
  uint32_t count = 1;

  bool operator==(const Shard&) const = default;
  // Its first trial of the point, and one past its last. Points take turns at the first share, so
  // that few trials still spread over all shards.
  std::pair<uint32_t, uint32_t> share_of(uint32_t point, uint64_t trials) const {
    const uint64_t turn = (uint64_t{index} + point) % count;
    return {trials * turn / count, trials * (turn + 1) / count};
  }
};

// What a run sets out to do.
struct Agenda {
  struct Point {
    uint32_t trials;  // at most
    bool random = true;
  };

  std::vector<Point> points;
  Goals goals;  // with every metric named
  // For a search: the points that differ only in its key, in rising order of that.
  std::vector<std::vector<uint32_t>> lines;
  Scores clean{};
  Shard shard;
};

// What a search has shown along one line, as positions in it.
struct Bracket {
  std::optional<size_t> keeps;   // the highest that surely keeps the bound
  std::optional<size_t> breaks;  // the lowest that surely breaks it
};

// Which trials are left to run. Evaluators pull from it, so a slow one holds up no other. Where
// results decide how far a point goes, it looks at them only at fixed numbers of trials and offers
// none beyond the next look, so the order in which they finish changes nothing.
class Schedule {
 public:
  explicit Schedule(Agenda agenda);

  // Rows may be from an earlier run, or from a span that was taken. Each comes once.
  void record(const TrialRow& row);

  // At most `most` trials that no one has taken.
  std::optional<TrialSpan> take(uint32_t most);

  // For a span that was taken and will not be recorded.
  void give_back(const TrialSpan& span);

  uint64_t done() const { return done_; }
  uint64_t untaken() const { return untaken_; }
  uint64_t total() const;  // at most, as far as is known
  bool finished() const { return missing_ == 0; }

  Bracket bracket(size_t line) { return bisect(agenda_.lines[line]); }

  // What is estimated at each point, from one row.
  double observation(const TrialRow& row) const;

 private:
  enum class Verdict : uint8_t { kOpen, kKeeps, kBreaks, kUnclear };

  struct Progress {
    uint32_t offered = 0;  // the trials before this
    uint32_t missing = 0;  // among those
    Verdict verdict = Verdict::kOpen;
    std::map<uint32_t, double> ahead;  // rows from an earlier run that are not yet on offer
    std::vector<double> observations;
  };

  void offer(uint32_t point, uint32_t first, uint32_t end);
  void close(uint32_t point, uint32_t trial);
  void advance(uint32_t point);
  Verdict judge(uint32_t point) const;
  Bracket bisect(const std::vector<uint32_t>& line);

  using Position = std::pair<uint32_t, uint32_t>;  // point, trial

  Agenda agenda_;
  std::vector<Progress> progress_;
  std::vector<size_t> line_of_;
  std::map<Position, uint32_t> open_;  // the length of each stretch of untaken trials
  uint64_t untaken_ = 0;
  uint64_t missing_ = 0;
  uint64_t done_ = 0;
};

}  // namespace jostle
